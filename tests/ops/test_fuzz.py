import re
import shutil
import sys

import pytest

from tests.ops import fuzz


@pytest.mark.skipif(
    sys.platform != "linux" or not all(map(shutil.which, ["c++", "cmake", "ninja"])),
    reason="needs Linux, a C++ compiler, CMake and Ninja",
)
def test_random_calls_under_sanitizers(tmp_path):
    # One instruction set keeps the build short. The baseline's loads and stores are all visible to ASan.
    fuzz.build(tmp_path, "-DCMAKE_CXX_FLAGS=-DHWY_COMPILE_ONLY_STATIC")
    answered, refused = map(int, re.findall(r"\d+", fuzz.run_sanitized(tmp_path, 0, 1500))[:2])
    assert answered > 750 and refused > 150

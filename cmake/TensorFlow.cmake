# Asks the installed TensorFlow how to build against it. Defines TensorFlow::framework,
# TensorFlow_INCLUDE_DIR and TensorFlow_MINOR (such as 2_22).
set(Python_FIND_UNVERSIONED_NAMES FIRST)
find_package(Python REQUIRED COMPONENTS Interpreter)

execute_process(
  COMMAND ${Python_EXECUTABLE} -c [[
import tensorflow as tf
minor = "_".join(tf.__version__.split(".")[:2])
definitions = [flag[2:] for flag in tf.sysconfig.get_compile_flags() if flag.startswith("-D")]
links = tf.sysconfig.get_link_flags()
print(minor, tf.sysconfig.get_include(), "|".join(definitions), "|".join(links), sep=";", end="")
]]
  OUTPUT_VARIABLE answers ERROR_VARIABLE chatter RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "${Python_EXECUTABLE} could not import TensorFlow:\n${chatter}")
endif()
list(POP_FRONT answers TensorFlow_MINOR TensorFlow_INCLUDE_DIR definitions links)
string(REPLACE "|" ";" definitions "${definitions}")
string(REPLACE "|" ";" links "${links}")

add_library(TensorFlow::framework INTERFACE IMPORTED)
target_include_directories(TensorFlow::framework INTERFACE ${TensorFlow_INCLUDE_DIR})
target_compile_definitions(TensorFlow::framework INTERFACE ${definitions})
target_link_libraries(TensorFlow::framework INTERFACE ${links})

"""Times each network beside a plain-Keras one of the same shape, in float32, and prints a Markdown table.

    python -m benchmarks.networks [--only TEXT] [--data DIR]

The baseline gets its neighbours for free and the better of a graph and XLA. Ours is timed whole, through the
public API. Each contender has a process of its own, and a time is the median of at least three calls.
"""

import argparse
import concurrent.futures
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

from pointnet2_tf.cli.console import start_tensorflow
from pointnet2_tf.data.shapes import load_shapes

CLASSES = 40
#: The builder, batch size and points of each task.
TASKS = {
    "cls": ("classifier", 16, 1024),
    "part_seg": ("part_segmenter", 8, 2048),
    "sem_seg": ("scene_segmenter", 8, 4096),
}
NETWORKS = (
    "cls ssg",
    "cls msg",
    "cls mrg",
    "cls pointnet",
    "part_seg ssg",
    "part_seg msg",
    "sem_seg ssg",
    "sem_seg msg",
    "sem_seg mrg",
)


def shapes(data: str | None, batch: int, points: int) -> np.ndarray:
    """Test shapes in the unit ball: of a data set whose clouds are large enough, or else generated."""
    clouds = load_shapes(data, num_point=points, splits=["test"]).test
    if clouds.sizes.min() < points:
        return shapes(None, batch, points)
    chosen = np.stack([clouds[i][:points] for i in np.random.default_rng(0).choice(len(clouds), batch, replace=False)])
    chosen = chosen - chosen.mean(axis=1, keepdims=True)
    return (chosen / np.linalg.norm(chosen, axis=2, keepdims=True).max(axis=1, keepdims=True)).astype(np.float32)


def median_ms(call: Callable[[], object], seconds: float = 1.0) -> float:
    call()  # Traces and compiles.
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def measure(contender: str, network: str, data: str | None) -> list[float]:
    """Milliseconds for one cloud, a batch and a training step; then peak megabytes."""
    start_tensorflow()
    import keras
    import tensorflow as tf

    from benchmarks import plain_keras
    from pointnet2_tf import models

    task, name = network.split()
    builder, batch, size = TASKS[task]
    points = tf.constant(shapes(data, batch, size))
    labels = np.random.default_rng(0).integers(CLASSES, size=batch if task == "cls" else (batch, size))
    model, inputs = getattr(models, builder)(name, CLASSES), points
    if contender != "ours":
        inputs = plain_keras.geometry(model.architecture, points)
        model = plain_keras.PlainNetwork(model.architecture, CLASSES)
    singles = [tf.nest.map_structure(lambda part, i=i: part[i : i + 1], inputs) for i in range(batch)]
    model(singles[0])
    optimizer, loss = keras.optimizers.Adam(), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    optimizer.build(model.trainable_variables)

    def train(inputs: object) -> tf.Tensor:
        with tf.GradientTape() as tape:
            value = loss(labels, model(inputs, training=True))
        optimizer.apply(tape.gradient(value, model.trainable_variables), model.trainable_variables)
        return value

    infer, step = (tf.function(function, jit_compile=contender == "xla") for function in (model.__call__, train))
    return [
        median_ms(lambda: [infer(single).numpy() for single in singles]) / batch,
        median_ms(lambda: infer(inputs).numpy()),
        median_ms(lambda: step(inputs).numpy()),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    ]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="the networks whose name holds one of these texts")
    parser.add_argument("--data", help="take the classifiers' shapes from this data set (default: generated)")
    arguments = parser.parse_args(argv)
    print("Each cell is ours / plain Keras.\n")
    print("| Network | Batch | One cloud, ms | Batch, ms | Training step, ms | Peak MB |\n|---|---|--:|--:|--:|--:|")
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for network in (network for network in NETWORKS if any(text in network for text in arguments.only)):
            ours, *plain = (
                pool.submit(measure, who, network, arguments.data).result() for who in ("ours", "graph", "xla")
            )
            cells = [
                f"{a:,.{int(a < 100)}f} / {b:,.{int(b < 100)}f} (**{b / a:.1f}x**)"
                for a, b in zip(ours, np.min(plain, axis=0), strict=True)
            ]
            _, batch, size = TASKS[network.split()[0]]
            print(f"| {network} | {batch} x {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

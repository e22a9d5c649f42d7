"""Runs the steps, with a progress bar, checkpoints, and a clean stop on a signal or a NaN."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np

from pointnet2_tf.errors import InputError
from pointnet2_tf.progress import bar
from pointnet2_tf.training.plan import Plan
from pointnet2_tf.training.run_folder import Progress, RunFolder
from pointnet2_tf.training.trainer import Trainer


class Stopped(KeyboardInterrupt):
    """A signal ended the run, which was saved first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def run_steps(
    plan: Plan,
    trainer: Trainer,
    progress: Progress,
    schedule_start: int,
    folder: RunFolder | None,
    end_epoch: Callable[[dict[str, float]], None],
) -> None:
    """Trains from `progress` to the plan's end. Only the chief has a `folder`.

    `end_epoch` gets each epoch's row of the history, and may add to it.
    """

    def save() -> None:
        values = trainer.values()
        if not all(np.isfinite(value).all() for value in values):
            raise _diverged(progress.step)
        if folder:
            folder.write_checkpoint(values, progress)

    saved_at = time.monotonic()
    steps = bar(total=plan.steps, initial=progress.step, unit="step", disable=folder is None)
    with steps, _deferred_signals() as signals:
        while progress.step < plan.steps:
            started = time.monotonic()
            learning_rate, momentum = plan.schedule(progress.step, schedule_start)
            *results, stop = trainer.step(learning_rate, momentum, bool(signals))
            if not math.isfinite(results[0]):
                raise _diverged(progress.step + 1)
            progress.step += 1
            progress.sums = np.add(progress.sums, [*results, time.monotonic() - started]).tolist()
            epoch, within = divmod(progress.step - 1, plan.steps_per_epoch)
            loss, correct, scored, seconds = progress.sums
            row = {"epoch": epoch + 1, "loss": loss / (within + 1), "accuracy": correct / max(scored, 1)}
            steps.set_description(f"Epoch {epoch + 1}/{plan.settings.max_epoch}", refresh=False)
            steps.set_postfix_str(f"loss {row['loss']:.3f}, accuracy {row['accuracy']:.1%}", refresh=False)
            steps.update()
            if within + 1 == plan.steps_per_epoch:
                row |= {"learning_rate": learning_rate, "seconds": seconds}
                end_epoch(row)
                progress.history.append(row)
                progress.sums = Progress().sums
            if stop or progress.step == plan.steps or started > saved_at + plan.settings.checkpoint_seconds:
                save()
                saved_at = time.monotonic()
            if stop:
                message = (
                    f"Saved at step {progress.step:,} of {plan.steps:,}. The same command continues the run."
                )
                raise Stopped(message, signals[0] if signals else signal.SIGTERM)


def _diverged(step: int) -> InputError:
    return InputError(
        f"The loss or a weight is no longer finite at step {step:,}. The last good checkpoint is kept. "
        "Try a lower --learning_rate"
    )


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Lists Ctrl-C and SIGTERM instead of acting on them. The same signal again acts as usual."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, before[number])

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {int(number): signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

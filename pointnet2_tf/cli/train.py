"""pointnet2 train"""

import argparse
import dataclasses

from pointnet2_tf.cli import console, options
from pointnet2_tf.errors import InputError

_TASKS = {
    "cls": "classify shapes",
    "part_seg": "label the parts of shapes",
    "sem_seg": "label the points of scenes",
}


def add_to(commands: options.Commands) -> None:
    parser = options.command(commands, "train", "train a model, or continue a run", run)
    tasks = parser.add_subparsers(title="tasks", dest="task", required=True, metavar="TASK")
    for task, summary in _TASKS.items():
        _add_flags(options.command(tasks, task, summary, run), task)


def _add_flags(parser: argparse.ArgumentParser, task: str) -> None:
    parser.epilog = "A flag with no stated default gets one from the recipe and the data; config.json records it."
    flag = parser.add_argument_group("run").add_argument
    named = ", `modelnet40` or `mnist` (default: generated shapes)" if task == "cls" else ""
    flag("--data", required=task != "cls", help=f"a folder or a file{named}")
    flag("--model", help=f"ssg (the default), msg{'' if task == 'part_seg' else ', mrg'} or pointnet")
    flag("--log_dir", help="the run folder (default: runs/TASK_MODEL_DATA)")
    flag("--recipe", choices=("modern", "paper"), help="modern (the default) fits any --max_epoch")
    flag("--model_path", help="fine-tune this trained model or preset, on the same classes or on new ones")
    flag("--seed", type=int, help="of the weights, the data order and any split (default: 0)")
    flag("--num_votes", type=int, help="for the final score (default: 1)")
    flag("--checkpoint_seconds", type=float, help="time between checkpoints (default: 30)")

    data = parser.add_argument_group("data")
    flag = data.add_argument
    flag("--num_point", type=int, help=f"points in each {'block' if task == 'sem_seg' else 'shape'}")
    flag("--normal", action="store_true", help="use normals")
    flag("--features", type=options.comma_list(str), help="such as normal,color,intensity; or none")
    options.add_input(data, "a known release's own, or else z")
    flag("--rotate", choices=("none", "up", "any"), help="how to turn clouds in training")
    flag("--mirror", action="store_true", help="reflect half the clouds, if left and right mean the same")
    flag("--input_dropout", type=float, nargs="?", const=0.95, help="largest share dropped (msg, mrg: 0.95)")
    flag("--validation", type=float, help="share of the training data to hold out and score (default: 0)")
    flag("--class_weights", choices=("none", "log", "balanced"), nargs="?", const="balanced")
    if task == "sem_seg":
        flag("--ignore_label", type=options.comma_list(int), help="labels that are not learnt or scored")
        flag("--block_size", type=float, help="side of a block, in the data's units")
    else:
        flag(
            "--keep_scale",
            action="store_true",
            help="scale all shapes alike, so that size can tell them apart",
        )
    if task == "cls":
        flag("--cut_mix", action="store_true", help="splice shapes in pairs, against overfitting in long runs")
        modes = ("geodesic", "euclidean", "xyz")
        flag("--nonrigid", choices=modes, nargs="?", const=modes[0], help="for meshes that bend")
        flag("--fold", choices=(*"01234", "all"), help="with --nonrigid, the fold to test on; all gives their mean")

    flag = parser.add_argument_group("network").add_argument
    units = "the data's units" if task == "sem_seg" else "units of a shape's radius"
    flag("--radii", type=options.comma_list(float), help=f"one for each level, in {units}")
    flag("--knn", type=int, metavar="K", help="group the K nearest points rather than balls")
    if task == "part_seg":
        flag("--no_category", action="store_true", help="do not give the network each shape's category")

    optimization = parser.add_argument_group("optimisation")
    flag = optimization.add_argument
    flag("--max_epoch", type=int)
    flag("--batch_size", type=int, help="over all devices together")
    flag("--learning_rate", type=float)
    flag("--weight_decay", type=float, help="decoupled, as in AdamW")
    flag("--optimizer", choices=("adam", "momentum", "muon"), help="(default: adam)")
    flag("--momentum", type=float, help="with --optimizer momentum (default: 0.9)")
    flag("--decay_step", type=int, help="with --recipe paper (default: 200000)")
    flag("--decay_rate", type=float, help="with --recipe paper (default: 0.7)")
    flag("--coarse", type=float, help="share of the steps, from the first, with half the centroids and neighbours")
    options.add_precision(optimization)
    flag("--num_gpus", type=int, help="train on so many GPUs (default: 1)")
    options.add_gpu(optimization)


def run(arguments: argparse.Namespace) -> None:
    if arguments.gpu is not None and (arguments.num_gpus or 1) > 1:
        raise InputError("--gpu picks one GPU, so it does not go with --num_gpus")
    if arguments.normal and "normal" not in (arguments.features or []):
        arguments.features = ["normal", *(arguments.features or [])]
    console.start_tensorflow(arguments.gpu)
    from pointnet2_tf.training import Settings, cross_validate, train

    given = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(Settings)}
    fold = given.pop("fold")
    settings = Settings(**{name: value for name, value in given.items() if value is not None})
    if fold == "all":
        console.print_folds(cross_validate(settings))
    elif scores := train(dataclasses.replace(settings, fold=fold and int(fold))):
        console.print_scores(scores)

"""Command-line options that the benchmarks share."""

from argparse import ArgumentParser


def add_figure_format(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--figures", choices=("png", "pdf", "svg"), default="png", help="a format beside PNG"
    )

"""Starts the command line."""

import gc


def run() -> None:
    # Nearly all that is made while starting lives to the end, so looking for garbage only delays.
    gc.set_threshold(100_000)
    from lrplan.cli.app import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()

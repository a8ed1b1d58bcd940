"""Train a policy. `python train.py --help` lists the keys."""

from vecgame.cli.train import main

if __name__ == "__main__":
    main()

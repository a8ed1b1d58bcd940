"""Play, grade or inspect a policy. `python evaluate.py --help` lists the keys."""

from vecgame.cli.evaluate import main

if __name__ == "__main__":
    main()

"""Lockstep's command line, from a checkout. Try `python run.py --help`."""

from lockstep.app.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())

"""`python -m stream_linreg` is the `stream-linreg` command."""

from stream_linreg.cli import main

if __name__ == "__main__":
    main()

"""`python -m ipdma`, for computers on which the `ipdma` command is not on the path."""

from ipdma.cli import main

if __name__ == "__main__":
    main()

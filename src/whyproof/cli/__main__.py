"""`python -m whyproof.cli`."""

from whyproof.cli.main import main

if __name__ == "__main__":
    main()

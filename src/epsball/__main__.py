"""`python -m epsball`."""

from epsball.cli import main

if __name__ == "__main__":
    main()

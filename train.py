"""Train a generator: python train.py diffusion.epochs=50"""

from facelab.cli import run

if __name__ == "__main__":
    run("train")

"""Score recognizers: python evaluate.py -m extractor=hog,lbp,pca augment=true,false"""

from facelab.cli import run

if __name__ == "__main__":
    run("evaluate")

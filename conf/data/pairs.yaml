_target_: facelab.data.sources.pairs.FilePairs
pairs_file: ??? # a CSV with image_a, image_b and same; a list in LFW's format; or InsightFace's .bin
root: null # where the images' paths start; null is the directory of pairs_file

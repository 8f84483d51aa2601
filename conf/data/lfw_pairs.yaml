_target_: facelab.data.sources.pairs.LFWPairs
public: true

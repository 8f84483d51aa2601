_target_: dct.DCT
frequencies: 10

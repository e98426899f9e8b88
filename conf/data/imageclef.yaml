_target_: medcap.data.ImageClef
root: ???                  # the folder of label files and images, zipped or unpacked
edition: null              # 2017 to 2026, which also picks one of several in root; null recognises it from the files
train_concepts_file: null  # the training concepts, where their file's name is not recognised
train_captions_file: null  # the training captions, likewise
train_dir: null            # the folder or zip of training images, likewise
val_concepts_file: null    # the validation concepts
val_captions_file: null    # the validation captions
val_dir: null              # the validation images
test_concepts_file: null   # the test concepts; without labels, test images are only predicted
test_captions_file: null   # the test captions
test_dir: null             # the test images
val_share: 0.1             # the share of train that is held out when there are no validation labels
split_seed: 0              # the seed of that split

_target_: medcap.data.Coco
root: ???         # the folder of annotation files and images, zipped or unpacked
train_file: null  # the training annotations; null finds captions_train*.json below root
val_file: null    # the validation annotations; null finds captions_val*.json
test_file: null   # the test annotations, with or without captions; null finds captions_test*.json or image_info_test*.json
val_share: 0.1    # the share of train that is held out when there is no validation file
split_seed: 0     # the seed of that split

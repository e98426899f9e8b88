_target_: medcap.data.Rocov2
root: ???        # the folder of Zenodo's files, zipped or unpacked, or of the Parquet shards
download: false  # true fetches whichever of Zenodo's files are not in root yet
record_url: https://zenodo.org/api/records/10821435  # the record that lists the files and their checksums
val_share: 0.1   # the share of train that is held out when there are no validation labels
split_seed: 0    # the seed of that split

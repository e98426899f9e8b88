# Synthetic phantoms, drawn into the cache on first use.
_target_: medcap.data.Demo
size: 900  # images in all: about 70% train, 15% val and 15% test
seed: 0  # picks the images and labels; the run's own seed does not

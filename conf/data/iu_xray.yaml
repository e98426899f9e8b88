_target_: medcap.data.IuXray
root: ???        # the folder that holds annotation.json, or indiana_reports.csv and indiana_projections.csv
images: null     # the folder or zip of images; null looks below root
tags: Problems   # CSV form only: the column that gives the concepts, Problems or MeSH
sections: [findings, impression]  # CSV form only: the columns that are joined into the caption
val_share: 0.1   # the share of studies that is held out for validation when the files give no such split
test_share: 0.2  # CSV form only: the share that is held out for testing
split_seed: 0    # the seed of those splits

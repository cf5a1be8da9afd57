import lightgbm
import numpy as np

features = np.random.default_rng(1).random((5000, 10))
data = lightgbm.Dataset(features, features[:, 0] > features[:, 1])
settings = {"objective": "binary", "device": "gpu", "max_bin": 15, "num_threads": 1, "verbose": -1}
print(lightgbm.train(settings, data, num_boost_round=3).num_trees())

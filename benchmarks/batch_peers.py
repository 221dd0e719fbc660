"""The peers of the exact fits: `python batch_peers.py ridge|lasso FILE`, or `local WINDOW QUERIES σ`."""

import json
import sys

import numpy as np


def cross_validated(model, path):
    import pandas as pd
    from sklearn.linear_model import LassoCV, RidgeCV
    from sklearn.preprocessing import StandardScaler

    frame = pd.read_csv(path, engine="pyarrow")
    y = frame.pop("y").to_numpy()
    X = StandardScaler(copy=False).fit_transform(frame.to_numpy())
    del frame
    # RidgeCV's leave-one-out shortcut and its three default penalties are its quickest setting.
    (RidgeCV() if model == "ridge" else LassoCV(cv=5, precompute=True, copy_X=False)).fit(X, y)
    print(json.dumps({"rows": len(y)}))


def local(window_path, query_path, bandwidth):
    window, queries = (np.loadtxt(path, delimiter=",", skiprows=1) for path in (window_path, query_path))
    X, y = window[:, :-1], window[:, -1]
    mean, deviation = X.mean(0), X.std(0)
    Z = (X - mean) / deviation
    design, half_norms = np.column_stack((Z, np.ones(len(Z)))), (Z * Z).sum(1) / 2
    for z in (queries[:, :-1] - mean) / deviation:
        closeness = (Z @ z - half_norms) / float(bandwidth) ** 2
        weighted = design.T * np.exp(closeness - closeness.max())
        theta = np.linalg.solve(weighted @ design, weighted @ y)
        print(json.dumps({"y_pred": z @ theta[:-1] + theta[-1]}))


if __name__ == "__main__":
    if sys.argv[1] == "local":
        local(*sys.argv[2:])
    else:
        cross_validated(*sys.argv[1:])

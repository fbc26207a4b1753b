"""How people rated each method's picks in a run of configs/webnlg.py, the gap to MBR, and confidence."""

import argparse
from pathlib import Path

import numpy as np
import scipy.stats

from lfjax.data.readers import read_rows
from lfjax.metrics.statistics import interval, p_value, resampled_means

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    rows = list(read_rows(parser.parse_args().run / "predictions.jsonl"))
    methods = list(rows[0].picks)
    ratings = np.array([[np.mean([row.candidates[i].rating for i in row.picks[m]]) for m in methods] for row in rows])
    resampled = resampled_means(ratings, [row.source for row in rows], 10_000, 0)
    for method, mean, gaps in zip(
        methods, ratings.mean(0), (resampled - resampled[:, [methods.index("mbr")]]).T, strict=True
    ):
        low, high = interval(gaps)
        print(f"{method:10} {mean:.2f}   against mbr: [{low:+.2f}, {high:+.2f}], p = {p_value(gaps):.3f}")
    final, confidence = ratings[:, methods.index("final")], np.array([row.confidence for row in rows])
    halves = final[confidence > np.median(confidence)], final[confidence <= np.median(confidence)]
    test = scipy.stats.permutation_test(halves, lambda sure, rest: sure.mean() - rest.mean(), rng=0)
    print(f"The more confident half: {halves[0].mean():.2f}; the rest: {halves[1].mean():.2f}; p = {test.pvalue:.4f}")

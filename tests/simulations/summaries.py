"""Print what the random consortia scored. Each scenario counts once."""

import numpy as np
import pandas as pd

TIMED_FEATURES = ("fading", "ties", "censoring", "ending_early", "entry")


def groups_by_size(rows):
    return {
        "All": pd.Series("", rows.index),
        "Studies": pd.cut(rows["k"], [2, 4, 9, 29, 200], labels=["3–4", "5–9", "10–29", "30–200"]),
        "Predictors": pd.cut(rows["p"], [2, 5, 11, 25], labels=["3–5", "6–11", "12–25"]),
        "Events": pd.cut(rows["events"], [-1, 9.9, 49.9, np.inf], labels=["<10", "10–49", "≥50"]),
    }


def groups_by_outcome(rows):
    groups = {"risk": pd.cut(rows["risk"], [0, 0.1, 0.4, 1], labels=["<10%", "10–40%", ">40%"])}
    if "ties" in rows:
        groups |= {name: rows[name].astype(str) for name in TIMED_FEATURES}
        groups["competing"] = pd.cut(rows["competing"], [-1, 0, 0.2, 1], labels=["none", "≤20%", ">20%"])
    return groups


def all_groups(rows):
    others = {name: rows[name].fillna("linear") for name in ("varying", "gaps", "shape")}
    others["confounding"] = (rows["confounding"] != 0).astype(str)
    return groups_by_size(rows) | groups_by_outcome(rows) | others


def coverage(results, column, grouping):
    """Per cent, by kind and group."""
    rows = results.dropna(subset=column).groupby(["scenario", "kind"], as_index=False)[column].mean()
    together = rows.groupby("scenario", as_index=False)[column].mean().assign(kind="all kinds")
    about = results.drop_duplicates("scenario").drop(columns=["kind", column])
    rows = pd.concat([together, rows]).merge(about, on="scenario")
    tables = {
        name: rows[column].groupby([rows["kind"], by], observed=True).mean().unstack()
        for name, by in grouping(rows).items()
    }
    table = 100 * pd.concat(tables, axis=1)
    table["MC error", ""] = 100 * rows.groupby("kind")[column].sem()
    return table.round(1)


def risk_errors(rows, column):
    """By group and fifth of true risk: the mean error in points, and its Monte Carlo error."""
    tables = {}
    for name, by in all_groups(rows).items():
        cells = rows[column].groupby([by, rows["fifth"].astype(int)], observed=True)
        written = cells.mean().map("{:+.2f}".format) + cells.sem().map(" ({:.2f})".format)
        tables[name] = written.unstack().assign(scenarios=cells.size().unstack()[1])
    return pd.concat(tables).rename_axis([None, None])


def summarise(results):
    endings = results[results["kind"].isin(["finished", "refused", "traceback"])]
    print(endings["kind"].value_counts().to_string())
    if "message" in results:
        for row in endings.dropna(subset="message").itertuples():
            print(f"{row.scenario}: {row.message.strip().splitlines()[-1][:150]}")
    for column in results.columns.intersection(["ci", "pi", "pi_constant"]):
        for grouping in (groups_by_size, groups_by_outcome):
            print(f"\n{column}\n{coverage(results, column, grouping).to_string()}")
    if "missing" in results and results["missing"].any():
        print(f"\nNo interval\n{coverage(results, 'missing', groups_by_outcome).to_string()}")
    if "width" in results:
        widths = results.groupby("kind")[["width", "classical"]].mean().dropna()
        ratios = (widths["width"] / widths["classical"]).round(2)
        print(f"\nWidth against the classical interval\n{ratios.to_string()}")
    if "fifth" in results:
        for kind, rows in results.dropna(subset="fifth").groupby("kind"):
            for against in ("average", "drawn"):
                print(f"\n{kind}: error in points (MC error) against the {against} studies' model")
                print(risk_errors(rows, f"against_{against}").to_string())

"""A model from the literature: what was published, the coefficients by each approach, and the model."""

import numpy as np
import pandas as pd

from ipdma.analysis.review.literature import OWN, LiteratureModel
from ipdma.data.review.literature import Published
from ipdma.data.review.target import Participants, Target
from ipdma.report import numbers as fmt
from ipdma.report.blocks import Answer, Block, Bullets, Method, ModelFile, Table, Text, cite, ref
from ipdma.report.equation import coding_table, equation_text
from ipdma.report.forest import Panel, forest_figures
from ipdma.report.performance import prediction_method
from ipdma.report.review.extraction import source_notes
from ipdma.report.signpost import signposted
from ipdma.report.tables import sentences
from ipdma.stats.papers import PooledPapers
from ipdma.stats.scales import IDENTITY

APPROACHES = {
    OWN: "Own data, multivariable",
    "univariate": "Univariate pooling",
    "multivariate": "Multivariate pooling",
    "bayesian": "Bayesian",
    "own univariable": "Own data, univariable",
    "pooled univariable": "Pooled univariable",
    "adaptation": "Adapted",
    "synthesis": "Synthesised",
}
UNVALIDATED = "The model has not been validated: do that in new participants before using it."


def _firth(result: LiteratureModel) -> str:
    return (
        f"The participant data showed separation, so their fit is Firth’s {cite('firth1993')}." * result.firth
    )


def _dependence(published: Published) -> str:
    if published.n_papers == len(published.studies):
        return ""
    return (
        "Coefficients from one paper were taken as dependent: a three-level model for each slope "
        f"{cite('konstantopoulos2011')} gave the paper’s mean, which then counted as one study."
    )


def table_methods(result: LiteratureModel) -> Method | None:
    text = (
        "Each publication was taken to define and scale the predictors as the model does. Where one gave "
        "no standard error, it came from the odds ratio’s confidence interval, on the log scale. Every "
        f"meta-analysis used random effects (REML). The {fmt.level_label(result.level)} confidence "
        "intervals of a model from pooled slopes use t on k − 1 degrees of freedom for k studies, and the "
        "others are Wald intervals."
    )
    published = result.published
    text += f" {prediction_method(published.source.classical_intervals, 'publications')}"
    return (
        Method("Published coefficients", text, covers=["extraction"]) if result.published.is_first else None
    )


def aggregation_methods(result: LiteratureModel) -> Method:
    (n_models, p), k = result.published.values.shape, result.published.n_papers
    text = sentences(
        f"The slopes of {fmt.counted(n_models, 'published logistic model')} were combined with those of the "
        f"same model in the participant data in three ways {cite('debray2012', 'steyerberg2019')}. "
        "Univariate pooling took one slope at a time. Multivariate pooling took them together, and gave "
        "each publication the correlations between the estimates in the participant data. In the Bayesian "
        "approach, the same multivariate analysis of the publications alone gave a normal prior for the "
        "slopes in a new study; the intercept had a flat prior, and the posterior was summarised by its "
        "mode and curvature.",
        _dependence(result.published),
        k < n_models and "The prior included the variance within papers.",
        k <= p and "The between-study covariance was diagonal unless the studies outnumbered the slopes.",
        k == 1 and "One paper cannot show how far papers differ, so the prior assumes that they do not.",
        "After pooling, the intercept was fitted to the participant data, with the slopes as an offset.",
        _firth(result),
    )
    return Method("Aggregating published models", text, covers=["synthesis_method", "model_building"])


def adaptation_methods(result: LiteratureModel) -> Method:
    text = sentences(
        "Each predictor’s univariable slope was pooled over the publications and the participant data. The "
        "change from its univariable to its multivariable slope in the participant data was added as an "
        f"adaptation factor {cite('steyerberg2000', 'steyerberg2019')}, so a predictor without publications "
        "keeps its own multivariable slope. Standard errors allow for both fits sharing their "
        "participants, through each participant’s influence on them.",
        _dependence(result.published),
        "The intercept was then fitted to the participant data, with the slopes as an offset.",
        _firth(result),
    )
    return Method("Adapting univariable coefficients", text, covers=["synthesis_method", "model_building"])


def synthesis_methods(target: Target, published: Published) -> Method:
    text = sentences(
        "Published univariable slopes were pooled, and turned into one multivariable logistic model using "
        "the predictors’ means, standard deviations and correlations in "
        f"{ref('tbl', 'synthesis_population')} {cite('sheng2014', 'steyerberg2019')}. Each slope gives its "
        "predictor’s covariance with the outcome; the model is the one that reproduces all of those "
        f"covariances, and an overall risk of {fmt.percent(target.population.risk, 1)}, if the predictors "
        "are multivariate normal.",
        target.population.binary.any()
        and "A binary predictor instead keeps the risk that its slope implies in each of its two groups, "
        "within which the linear predictor is taken as normal.",
        _dependence(published),
        "Standard errors carry the uncertainty of the pooled slopes by the delta method, and treat the "
        "population’s distribution as known and the same in every study.",
    )
    return Method("Synthesis without participant data", text, covers=["synthesis_method", "model_building"])


def sources(result: LiteratureModel, own: Participants | None = None) -> list[Block]:
    published = result.published
    kind = "multivariable" if published.route == "aggregation" else "univariable"
    blocks = source_notes(published.source) if published.is_first else []
    text = sentences(
        f"{ref('tbl', published.route + '_published')} gives "
        f"{fmt.counted(len(published.rows), kind + ' coefficient')} from "
        f"{fmt.counted(published.n_papers, 'publication')}.",
        own
        and f"The participant data hold {fmt.counted(len(own.y), 'participant')} with "
        f"{fmt.counted(own.y.sum(), 'event')}.",
        own and own.left_out,
    )
    blocks.append(Text(text, covers=["counts", "missing_data"] if own else ["counts"]))
    if published.unused:
        blocks += [Text("These entries were not used:"), Bullets(published.unused)]
    return blocks


def published_table(result: LiteratureModel) -> Table:
    published, labels = result.published, result.model.coding.labels[1:]
    digits = [fmt.digits_for(ses) for ses in published.ses.T]
    lines = [
        [study, *map(fmt.with_se, values, ses, digits)]
        for study, values, ses in zip(published.studies, published.values, published.ses, strict=True)
    ]
    evidence = result.evidence
    lines.append(["Pooled", *map(fmt.with_se, evidence["estimate"], evidence["se"], digits)])
    lines.append(["Between-study SD (τ)", *map(fmt.number, evidence["tau"], digits)])
    note = f"{fmt.NOT_AVAILABLE} Not reported." if np.isnan(published.values).any() else ""
    shown = pd.DataFrame(lines, columns=["Publication", *labels])
    caption = "Published log odds ratios (standard errors), and each pooled over the publications alone."
    return Table(
        f"{published.route}_published", caption, published.rows, shown, note, 2, covers=["characteristics"]
    )


def forests(result: LiteratureModel) -> list[Block]:
    published, table = result.published, result.table
    own = table[table["approach"] == ("own univariable" if published.route == "adaptation" else OWN)]
    own = own[own["term"].isin(published.terms)]
    values, ses = published.values, published.ses
    labels = list(published.studies)
    if len(own):
        values, ses = np.vstack([values, own["estimate"]]), np.vstack([ses, own["se"]])
        labels.append("Own data")
    lower, upper = IDENTITY.interval(values, ses, result.level)
    pooled = [PooledPapers(**row) for row in result.evidence.drop(columns="term").to_dict("records")]
    panels = [
        Panel(label, values[:, at], lower[:, at], upper[:, at], {"": pooled[at]}, reference=0)
        for at, label in enumerate(result.model.coding.labels[1:])
    ]
    caption = sentences(
        f"{'Multivariable' if published.route == 'aggregation' else 'Univariable'} log odds ratios with "
        f"{fmt.level_label(result.level)} confidence intervals.",
        len(own) > 0 and "The open square is the participant data, which is not part of the pooled estimate.",
    )
    hollow = np.arange(len(labels)) >= len(published.studies)
    alt = "Forest plots of each predictor’s log odds ratio in each publication."
    figures = forest_figures(
        f"{published.route}_forest", caption, alt, labels, panels, None, hollow, ["synthesis_results"]
    )
    return signposted(figures, "show", "how well the sources agree on each predictor")


def population_table(target: Target) -> Table:
    population, names = target.population, target.coding.names[1:]
    per = np.array([variable.per for variable in target.variables])
    labels = [
        variable.label + (f" ({variable.unit})" if variable.unit else "") for variable in target.variables
    ]
    data = pd.DataFrame(population.correlation, columns=[f"r with {name}" for name in names])
    data = pd.DataFrame({"term": names, "mean": population.mean * per, "sd": population.sd * per}).join(data)
    shown = {"Predictor": [f"{at}. {label}" for at, label in enumerate(labels, start=1)]}
    shown |= {"Mean": list(map(fmt.number, data["mean"])), "SD": list(map(fmt.number, data["sd"]))}
    for at, column in enumerate(population.correlation.T[:-1]):
        shown[f"r with {at + 1}"] = [fmt.number(r) if row > at else "" for row, r in enumerate(column)]
    caption = "The target population: each predictor’s mean, standard deviation and correlations."
    return Table("synthesis_population", caption, data, pd.DataFrame(shown), covers=["case_mix"])


def coefficient_table(result: LiteratureModel) -> Table:
    table, coding = result.table, result.model.coding
    digits = table.groupby("term")["se"].agg(fmt.digits_for).reindex(coding.names)
    shown = {"Term": coding.labels}
    for approach, rows in table.groupby("approach", sort=False):
        rows = rows.set_index("term").reindex(coding.names)
        header = APPROACHES[str(approach)] + "\n(the model)" * (approach == result.approach)
        shown[header] = [
            fmt.WITHHELD
            if term in set(table["term"][table["approach"] == approach]) and np.isnan(row.estimate)
            else fmt.with_se(row.estimate, row.se, own)
            for (term, row), own in zip(rows.iterrows(), digits, strict=True)
        ]
    slopes = table[table["selected"]][1:]
    ratios = [fmt.with_interval(*row) for row in np.exp(slopes[["estimate", "lower", "upper"]].to_numpy())]
    shown[f"The model’s odds ratio\n({fmt.level_label(result.level)} CI)"] = ["", *ratios]
    return Table(
        f"{result.published.route}_coefficients",
        "Log odds ratios (standard errors) by each approach, and the model’s odds ratios.",
        table,
        pd.DataFrame(shown),
        "The intercept is the log odds when every term is 0.",
        covers=["model", "synthesis_results"],
    )


def model(result: LiteratureModel) -> list[Block]:
    name = "model" if result.published.is_first else f"model_{result.published.route}"
    coding = coding_table(result.model, "literature_coding") if result.published.is_first else None
    return [
        *signposted(coding, "define", "the terms of the equation"),
        *equation_text(result.model),
        Text(
            f"The model is saved as {name}.json, which ipdma predict applies to new patients.",
            covers=["usage"],
        ),
        ModelFile(name, result.model.to_json(), calculator=result.published.is_first),
    ]


def answer(result: LiteratureModel) -> Answer:
    published, labels = result.published, result.model.coding.labels[1:]
    slopes = {
        name: rows.set_index("term").loc[list(published.terms)]
        for name, rows in result.table.groupby("approach")
    }
    chosen, basis = slopes[result.approach], fmt.counted(published.n_papers, "publication")
    ratios = [
        f"{fmt.number(ratio)} for {label}"
        for ratio, label in zip(np.exp(chosen["estimate"]), labels, strict=True)
    ]
    odds = f"odds ratio is {fmt.listed(ratios, 4)}."
    where = f"{ref('tbl', f'{published.route}_coefficients')} gives every coefficient."
    if published.route == "synthesis":
        text = (
            f"From {basis}, the multivariable {odds} If the model’s assumptions hold, its c statistic in "
            f"the target population is {fmt.number(result.implied_c)}."
        )
        return Answer(text, f"{where} {UNVALIDATED}", covers=["model"])
    own, evidence = (
        slopes["own univariable" if published.route == "adaptation" else OWN],
        result.evidence.set_index("term"),
    )
    spread = np.sqrt(own["se"] ** 2 + evidence["se"] ** 2 + evidence["tau"].fillna(0) ** 2)
    distance = (own["estimate"] - evidence["estimate"]).abs() / spread
    text = (
        f"With {basis}, the {odds} The slopes’ standard errors are a median of "
        f"{fmt.percent((chosen['se'] / slopes[OWN]['se']).median())} of those from the participant data "
        "alone."
    )
    detail = sentences(
        "Borrowing is sound only as far as the settings agree.",
        distance.notna().any()
        and f"{'The' if distance.notna().all() else 'Of what can be shown, the'} participant data differ "
        f"most from the publications on {labels[distance.argmax()]}, by {fmt.number(distance.max(), 1)} "
        "standard deviations, allowing for chance and heterogeneity.",
        where,
        UNVALIDATED,
    )
    return Answer(text, detail, covers=["model"])

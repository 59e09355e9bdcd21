// The risk calculator. It follows `ipdma predict`, and reads the model and its plan from the form just before it.
(() => {
  const form = document.currentScript.previousElementSibling;
  const model = JSON.parse(form.dataset.model);
  const plan = JSON.parse(form.dataset.plan);
  const trees = new Map(plan.trees);
  const fields = form.querySelector(".fields");
  const output = form.querySelector("output");

  // A cell is a value's number, if it is one, and the spellings that it matches. A gap is null.
  const ofNumber = (x) => (Number.isFinite(x) ? { number: x, keys: [] } : null);
  const numberOf = (cell) => cell?.number ?? NaN;
  const matches = (cell, keys) => keys.some((key) => cell.keys.includes(key) || cell.number === Number(key));
  const without = (codes, cell) => (cell && matches(cell, codes) ? null : cell);
  const truthOf = (cell) => (!cell ? NaN : matches(cell, plan.yes) ? 1 : matches(cell, plan.no) ? 0 : NaN);

  const arithmetic = {
    Add: (a, b) => a + b,
    Sub: (a, b) => a - b,
    Mult: (a, b) => a * b,
    Div: (a, b) => a / b,
    Pow: (a, b) => a ** b,
    USub: (a) => -a,
    UAdd: (a) => a,
    Lt: (a, b) => a < b,
    LtE: (a, b) => a <= b,
    Gt: (a, b) => a > b,
    GtE: (a, b) => a >= b,
    abs: Math.abs,
    sqrt: Math.sqrt,
    exp: Math.exp,
    log: Math.log,
    log10: Math.log10,
    floor: Math.floor,
    min: Math.min,
    max: Math.max,
    mean: (...values) => values.reduce((a, b) => a + b) / values.length,
  };
  // `or` is settled by one true condition and `and` by one false, even if the others are missing.
  function joined(cells, settledBy) {
    const truths = cells.map(truthOf);
    return ofNumber(truths.includes(settledBy) ? settledBy : truths.includes(NaN) ? NaN : 1 - settledBy);
  }
  const logic = {
    And: (...cells) => joined(cells, 0),
    Or: (...cells) => joined(cells, 1),
    Not: (cell) => ofNumber(1 - truthOf(cell)),
    Eq: (a, b) => a && b && ofNumber(Number(numberOf(a) === numberOf(b) || matches(a, b.keys) || matches(b, a.keys))),
    missing: (cell) => ofNumber(Number(!cell)),
    if_else: (condition, a, b) => [b, a][truthOf(condition)] ?? null,
    first: (...cells) => cells.find(Boolean) ?? null,
  };

  function evaluate([operation, ...operands], cellOf) {
    if (operation === "column") return cellOf(operands[0]);
    if (operation === "value") return operands[0];
    const cells = operands.map((operand) => evaluate(operand, cellOf));
    if (operation in logic) return logic[operation](...cells);
    const numbers = cells.map(numberOf);
    return numbers.includes(NaN) ? null : ofNumber(Number(arithmetic[operation](...numbers)));
  }

  // A unit's factor can put a value at the limit a rounding error past it.
  function isOutside(cell, range) {
    const slack = range && 1e-12 * Math.max(...range.map(Math.abs));
    return Boolean(range) && (numberOf(cell) < range[0] - slack || numberOf(cell) > range[1] + slack);
  }

  function harmonised(entered) {
    const cells = new Map();
    for (const { name, derive, missing, map, factor, range, out_of_range } of plan.columns) {
      const cellOf = (other) => without(missing, other === name ? without(plan.missing, entered.get(name)) : cells.get(other));
      let cell = derive ? evaluate(trees.get(derive), cellOf) : cellOf(name);
      const entry = cell && map.findLast(([code]) => matches(cell, [code]));
      if (entry) cell = entry[1];
      if (factor) cell = ofNumber(numberOf(cell) * factor);
      cells.set(name, out_of_range === "missing" && isOutside(cell, range) ? null : cell);
    }
    return cells;
  }

  // The cell as its predictor takes it. Levels have 15 digits, and a derived number may have more.
  function conformed(cell, { levels, other }) {
    if (!cell || !levels.length) return cell;
    const rounded = { ...cell, number: cell.number === null ? null : Number(cell.number.toPrecision(15)) };
    const found = levels.findLast(([, { keys }]) => matches(rounded, keys)) ?? levels.find(([level]) => level === other);
    return found ? { ...found[1], level: found[0] } : null;
  }

  const transforms = {
    linear: ({ column, per }, cells) => numberOf(cells.get(column)) / per,
    power: ({ column, shift, per, power, log_power }, cells) => {
      const z = (numberOf(cells.get(column)) + shift) / per;
      return z ** power * Math.log(z) ** log_power;
    },
    spline: ({ column, knots, index, per }, cells) => {
      const [start, beforeLast, last] = [knots[index], ...knots.slice(-2)];
      const cube = (knot) => Math.max(numberOf(cells.get(column)) - knot, 0) ** 3;
      const tails = (cube(last) * (beforeLast - start) - cube(beforeLast) * (last - start)) / (last - beforeLast);
      return (cube(start) + tails) / (last - knots[0]) ** 2 / per;
    },
    score: ({ column, scores }, cells) => (cells.get(column) ? scores[cells.get(column).level] : NaN),
    formula: ({ text }, cells) => numberOf(evaluate(trees.get(text), (name) => cells.get(name))),
    threshold: ({ parts, points, at_least }, cells) => {
      const total = parts.reduce((sum, part, place) => sum + points[place] * valueOf(part, cells), 0);
      // Fractions of a point can add up to a rounding error below the threshold.
      return Number.isNaN(total) ? NaN : Number(total - at_least + 1e-9 >= 0);
    },
  };
  const valueOf = (factor, cells) => transforms[factor.transform](factor, cells);
  const inverseLinks = {
    logit: (eta) => 1 / (1 + Math.exp(-eta)),
    cloglog: (eta) => -Math.expm1(-Math.exp(eta)),
  };

  // P(|T| < √df tan θ) for a whole number of degrees of freedom (Abramowitz and Stegun 26.7.3 and 26.7.4).
  function coverage(theta, df) {
    const odd = df % 2;
    let [sum, term] = [0, odd ? Math.cos(theta) : 1];
    for (let power = odd; power <= df - 2; power += 2) {
      sum += term;
      term *= (Math.cos(theta) ** 2 * (power + 1)) / (power + 2);
    }
    return odd ? (2 / Math.PI) * (theta + Math.sin(theta) * sum) : Math.sin(theta) * sum;
  }

  function tQuantile(level, df) {
    let [low, high] = [0, Math.PI / 2];
    for (let step = 0; step < 55; step++) {
      const middle = (low + high) / 2;
      [low, high] = coverage(middle, df) < level ? [middle, high] : [low, middle];
    }
    return Math.sqrt(df) * Math.tan(low);
  }

  const dot = (x, vector) => vector.reduce((sum, value, place) => sum + value * x[place], 0);

  // The limits of the linear predictor in a new setting, or none. It follows Equation.risks.
  function limits(equation, x, centre) {
    const { predictive, covariance, between, n_studies } = equation;
    const [matrices, df] = predictive ? [[predictive], n_studies - 1] : [[covariance, between], n_studies - 2];
    if (df < 1 || !matrices.every(Boolean)) return [];
    const variance = matrices.reduce((sum, matrix) => sum + dot(x, matrix.map((row) => dot(x, row))), 0);
    const reach = tQuantile(model.confidence, df) * Math.sqrt(variance);
    return [centre - reach, centre + reach];
  }

  function predict(equation, cells) {
    const product = (term) => term.factors.reduce((value, factor) => value * valueOf(factor, cells), 1);
    const x = [1, ...model.terms.map((term) => product(term) - term.centre)];
    const centre = dot(x, equation.coefficients);
    return Number.isFinite(centre) ? [centre, ...limits(equation, x, centre)].map(inverseLinks[model.link]) : [];
  }

  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

  function addField(text, control, hint) {
    const label = element("label");
    label.append(text, ...(hint ? [element("small", { textContent: hint })] : []), control);
    fields.append(label);
    return control;
  }

  function menu(options) {
    const select = element("select");
    select.append(...options.map(({ text, value }) => new Option(text, value)));
    return select;
  }

  function predictorField({ name, label, hint, range, options, is_date }) {
    let control = menu([{ text: "", value: "" }, ...options]);
    if (!options.length) control = element("input", { type: "number", step: "any", placeholder: range?.join(" to ") ?? "" });
    if (is_date) control = element("input", { type: "date", min: "1800-01-01", max: "2199-12-31" });
    control.dataset.predictor = name;
    return addField(label, control, hint);
  }

  // A menu is shown only where there is something to choose.
  function choiceOfEquation(key, text, initial) {
    const choices = [...new Set(model.equations.map((equation) => String(equation[key])))];
    if (key === "horizon") choices.sort((one, other) => one - other);
    const values = choices.length > 1 && initial === "" ? ["", ...choices] : choices;
    const select = menu(values.map((value) => ({ text: value, value })));
    select.dataset.choice = key;
    if (choices.length > 1) addField(text, select).value = initial;
    return select;
  }

  const group = choiceOfEquation("group", `Setting (${model.group_by ?? "group"})`, "");
  const horizon = choiceOfEquation("horizon", model.time_unit ? `Horizon (${model.time_unit})` : "Horizon", model.horizon);
  const controls = plan.fields.map(predictorField);

  function entered() {
    // A date is its days since 1970. While its year is being typed, it is out of range.
    const numberIn = (control) =>
      control.type !== "date" ? control.valueAsNumber : control.validity.valid ? control.valueAsNumber / 864e5 : NaN;
    const cellOf = ({ options }, control) =>
      options.length ? (options[control.selectedIndex - 1]?.cell ?? null) : ofNumber(numberIn(control));
    return new Map(plan.fields.map((field, place) => [field.name, cellOf(field, controls[place])]));
  }

  function notes(cells) {
    const shown = (cell, unit) => cell.level ?? `${Number(cell.number.toPrecision(4))} ${unit ?? ""}`.trim();
    const derived = plan.columns.filter(({ name, is_shown }) => is_shown && cells.get(name));
    const values = derived.map(({ name, label, unit }) => `${label} as ${shown(cells.get(name), unit)}`);
    const unusual = plan.columns.filter(({ name, usual_range }) => isOutside(cells.get(name), usual_range));
    const warning = ({ label, unit, usual_range }) =>
      `${label} is outside ${[usual_range.join(" to "), unit].filter(Boolean).join(" ")}, the range that the model was built on. The risk is an extrapolation.`;
    return [
      ...(values.length ? [element("p", { textContent: `The model takes ${values.join("; ")}.` })] : []),
      ...unusual.map((column) => element("p", { className: "warning", textContent: warning(column) })),
    ];
  }

  const percent = (risk) => (risk < 0.0005 ? "<0.1%" : risk > 0.9995 ? ">99.9%" : `${(100 * risk).toFixed(1)}%`);

  function result() {
    const values = harmonised(entered());
    const outside = plan.columns.find(({ name, range }) => isOutside(values.get(name), range));
    if (outside) {
      const derived = outside.is_shown ? `, but comes to ${Number(values.get(outside.name).number.toPrecision(4))}` : "";
      return [`${outside.label} must be from ${outside.range.join(" to ")}${derived}.`];
    }
    const equation = model.equations.find((each) => each.group === group.value && String(each.horizon) === horizon.value);
    if (!equation && group.value !== "") return ["The model has no equation for this setting and horizon."];
    const cells = new Map(plan.columns.map((column) => [column.name, conformed(values.get(column.name), column)]));
    // A risk cannot fall with time, so an earlier horizon's is its floor.
    const upToThen = model.equations.filter((each) => each.group === equation?.group && each.horizon <= equation.horizon);
    const risks = upToThen.map((each) => predict(each, cells)).reduce((most, each) => (most[0] > each[0] ? most : each), []);
    if (!risks.length) {
      const hasGap = [group, ...controls].some((control) => control.value === "");
      return [hasGap ? "Fill in every field to see the risk." : "The model is not defined for these values."];
    }
    output.dataset.risks = JSON.stringify(risks);
    const [risk, lower, upper] = risks.map(percent);
    const by = equation.horizon === null ? "" : ` ${model.start ? `from ${model.start} to` : "by"} ${equation.horizon} ${model.time_unit ?? "time units"}`;
    const level = Number((100 * model.confidence).toFixed(6));
    return [
      `Predicted risk (${model.outcome}${by}): `,
      element("strong", { textContent: risk }),
      element("br"),
      lower
        ? `${level}% prediction interval for a new setting: ${lower} to ${upper}.`
        : "This model gives no interval for a new setting.",
      ...(model.competing ? [element("p", { textContent: "This risk allows that a competing event may come first." })] : []),
      ...notes(cells),
    ];
  }

  function update() {
    delete output.dataset.risks;
    output.replaceChildren(...result());
  }

  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  update();
})();

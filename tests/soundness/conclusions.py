"""The conclusions of the five lemmas, evaluated on the reference's run."""

from functools import lru_cache

from certlm import Verdict
from certlm.core.arithmetic.precision import use_precision
from tests.reference import Model
from tests.soundness.containment import REFERENCE_ERROR, contains_value, get_midpoint


@lru_cache(16)
def compute_step_norms(model, orbit, n):
    """|T e + r|, |h| and the decrease of |e|^2. All the runs of one problem share them."""
    e = orbit.states[n] - model.to_vector(model.arguments["x_true"])
    h = orbit.steps[n] if n < orbit.index else 0 * e
    image, jacobian = model.evaluate(orbit.states[n])
    w = jacobian @ e + model.y_delta - image
    return (
        model.compute_y_norm(w),
        model.compute_x_norm(h),
        model.compute_x_norm(e) ** 2 - model.compute_x_norm(e + h) ** 2,
    )


@lru_cache(1)
def compute_initial_misfit(model):
    model = Model(model.arguments | {"domain": []}, model.mp.prec)  # B is a formula, wherever x_true lies
    return model.compute_y_norm(model.evaluate(model.x0)[0] - model.evaluate(model.arguments["x_true"])[0])


def compute_step_claims(model, orbit, n, k):
    """Each conclusion as (left, right), which claims left <= right. Those that lack a constant are left out."""
    sigma, tau, c, M, e0 = (k[name] for name in ("sigma", "tau", "c", "M", "e0"))
    R, (w, H, decrease), claims = orbit.residuals[n], compute_step_norms(model, orbit, n), {}
    if c is not None:
        claims["R7"] = w, (1 + c * e0 * (1 + tau)) * R / tau
    if n == orbit.index:
        return claims
    alpha = orbit.alphas[n]
    if M is not None:
        claims["A3"] = alpha, sigma * M**2 / (1 - sigma)
    if c is not None or k["gamma"] is not None:
        gamma = k["gamma"] or sigma * tau / (1 + c * e0 * (1 + tau))
        claims["F6"] = H**2 + 2 * (1 - 1 / gamma) * (sigma * R) ** 2 / alpha, decrease
    if c is not None and n + 1 < len(orbit.residuals):
        next_residual = orbit.residuals[n + 1]
        claims["T7a"] = (sigma - c * H) * R, (1 + c * H) * next_residual
        claims["T7b"] = (1 - c * H) * next_residual, (sigma + c * H) * R
        claims["T8"] = (1 - c * e0) * next_residual, (sigma + c * e0) * R
    return claims


def compute_index_claim(model, orbit, k):
    """N <= B. A run that has not stopped can only refute it, by the least N that remains possible."""
    q = (k["sigma"] + k["c"] * k["e0"]) / (1 - k["c"] * k["e0"])
    min_index = orbit.index + (orbit.status != "discrepancy")
    K, threshold = 1 + compute_initial_misfit(model), k["tau"] * k["delta"]
    if k["delta"] > 1 or threshold > K:  # past delta_0, the bound of link T10
        K = max(orbit.residuals[0], threshold)
    return min_index, 1 - model.mp.log(K / threshold) / model.mp.log(q)


def get_constants(verification, model):
    """gamma, c and M are the verifier's, since the conclusions speak of them."""
    with use_precision(1024):
        used = verification.run.checker._build_constants(exact=False)
    k = {name: get_midpoint(model.to_numbers(model.arguments[name])) for name in ("sigma", "tau", "delta")}
    k |= {name: None if (value := getattr(used, name)) is None else get_midpoint(value) for name in ("gamma", "c", "M")}
    return k | {"e0": get_midpoint(model.compute_x_norm(model.x0 - model.to_vector(model.arguments["x_true"])))}


def check_conclusions(verification, model, orbit):
    """Assert that no verdict contradicts the reference, and return the verdicts that were compared."""
    k, compared = get_constants(verification, model), []
    decided = [
        step_link
        for lemma in verification.lemmas.values()
        for step_link in lemma.conclusions
        if step_link.link.verdict in (Verdict.PROVED, Verdict.REFUTED)
    ]
    claims = {n: compute_step_claims(model, orbit, n, k) for n in {step_link.step for step_link in decided} - {None}}
    for step_link in decided:
        n, link = step_link
        proved = link.verdict is Verdict.PROVED
        compared.append(link.verdict)
        if link.name == "E6":
            assert proved == (n < orbit.index), f"{step_link} is {link.verdict}"
            continue
        left, right = compute_index_claim(model, orbit, k) if n is None else claims[n][link.name]
        scale = max(abs(left), abs(right))
        assert (right - left if proved else left - right) >= -REFERENCE_ERROR * scale, f"{step_link} is {link.verdict}"
        sides = ([link.right], [right]) if n is None else ([link.left, link.right], [left, right])
        assert contains_value(*sides), f"the sides of {step_link} miss the reference"
    for lemma in verification.lemmas.values():
        for n, check in lemma.checks.items():
            verdicts = check.premises_verdict, check.conclusion_verdict
            assert verdicts != (Verdict.PROVED, Verdict.REFUTED), f"{lemma.name} fails at {n} with its premises proved"
    if verification.verdict is Verdict.PROVED:
        assert orbit.status in ("discrepancy", "budget-exhausted"), "the theorem is proved of a run that fails"
    return compared

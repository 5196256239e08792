from contract import Case
from streamreg import WindowRidge


def on_other_columns(model, rows, **options):
    return model.update(rows[:, 1:], rows[:, 0], **options)


CASES = {
    "window": Case(lambda: WindowRidge(50, intercept=True), (4,), feed=on_other_columns),
    "fading": Case(lambda: WindowRidge(forgetting=0.9), (3,), real=False, feed=on_other_columns),
    "competing": Case(lambda: WindowRidge([20, 60], taps=2, hop=3), (3,), feed=on_other_columns),
}

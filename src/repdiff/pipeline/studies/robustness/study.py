"""Each training recipe against its own other seeds."""

from pydantic import Field

from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.jobs.config import Pairwise, Shared
from repdiff.pipeline.jobs.planner import Planner, Study
from repdiff.report.presentation import PAIR_COLUMNS
from repdiff.settings import Several, require
from repdiff.training.config import RECIPES, Attack


class Robustness(Pairwise):
    models: Several[str] = Field(
        default=["cifar5"], max_length=1, description="The one data set that all recipes train on."
    )
    recipes: Several[str] = Field(
        default=list(RECIPES), description="The recipes to compare, built in or under `recipes`."
    )
    attack: Attack = Field(
        default=Attack(), description="The attack on adversarial recipes and their baselines."
    )

    def check(self, name: str, config: Shared) -> None:
        super().check(name, config)
        require(self.recipes, config.recipes, "recipe", f"{name}.recipes: ")
        (model,) = self.models
        for recipe, baseline in self.baselines(config).items() if name in config.studies else ():
            if baseline and config.recipe_for(model, recipe) == config.recipe_for(model, baseline):
                raise ValueError(
                    f"{name}.recipes: on {model}, {recipe} is the same training as its baseline "
                    f"{baseline}. (Digits are never flipped, nor are your images without "
                    "`flip: true`.) Leave one out, or make them differ."
                )

    def baselines(self, config: Shared) -> dict[str, str | None]:
        """Return each recipe's baseline, if the study has that too."""
        given = {name: (config.recipes[name] or {})["baseline"] for name in self.recipes}
        return {name: own if own in self.recipes else None for name, own in given.items()}


def plan(study: Robustness, planner: Planner) -> Job:
    """Plan the seeds of each recipe, with attacks on adversarial recipes and on their baselines."""
    (model,), baselines = study.models, study.baselines(planner.config)
    adversarial = [r for r in study.recipes if planner.config.recipe_for(model, r)["pgd_epsilon"]]
    attacked = {*adversarial, *(baselines[recipe] for recipe in adversarial)}
    recipes = [
        {
            "recipe": recipe,
            "baseline": baseline,
            "attacks": [
                planner.attack(model, seed, recipe, study.attack)
                for seed in (planner.seeds if recipe in attacked else ())
            ],
            "fits": [planner.fit(model, seed, recipe) for seed in planner.seeds],
            "pairwise": planner.pairs(study, [(model, model)], recipe),
        }
        for recipe, baseline in baselines.items()
    ]
    return planner.measure(recipes=recipes)


STUDY = Study(
    name="robustness",
    title="Training recipes",
    description="How alike each training recipe makes two seeds.",
    question="Which training recipes make two seeds agree?",
    by_default=True,
    finding=".findings:finding",
    section=Robustness,
    plan=plan,
    measure=".measure:measure_recipes",
    columns=(*PAIR_COLUMNS, "recipe", "baseline"),
    always_shown=("models",),
    curves=".figures:curves",
    orderings=".orderings:ORDERINGS",
    thumbnails="repdiff.pipeline.jobs.collection:trained_heads_to_show",
)

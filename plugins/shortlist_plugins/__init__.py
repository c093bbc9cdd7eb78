"""The built-in plugins. They register through the same entry point as anyone's package."""

from shortlist_engine.api import Generator, Ranker, Rule, hookimpl
from shortlist_plugins.generators.association import Association
from shortlist_plugins.generators.clusters import Clusters
from shortlist_plugins.generators.complements import Complements
from shortlist_plugins.generators.content import Content
from shortlist_plugins.generators.covisits import Covisits
from shortlist_plugins.generators.friends import Friends
from shortlist_plugins.generators.item_knn import ItemKnn
from shortlist_plugins.generators.popular import Popular
from shortlist_plugins.generators.rating_mf import RatingMF
from shortlist_plugins.generators.repeats import Repeats
from shortlist_plugins.generators.substitutes import Substitutes
from shortlist_plugins.generators.svd import SVD
from shortlist_plugins.generators.trending import Trending
from shortlist_plugins.generators.two_tower import TwoTower
from shortlist_plugins.generators.user_knn import UserKnn
from shortlist_plugins.generators.wmf import WMF
from shortlist_plugins.rankers.hinge import Hinge
from shortlist_plugins.rankers.logistic import Logistic
from shortlist_plugins.rankers.pagerank import PageRank
from shortlist_plugins.rules.diversity import Diversity
from shortlist_plugins.rules.editorial import Editorial
from shortlist_plugins.rules.exploration import Exploration
from shortlist_plugins.rules.fatigue import Fatigue
from shortlist_plugins.rules.freshness import Freshness
from shortlist_plugins.rules.objective import Objective


@hookimpl
def shortlist_generators() -> list[type[Generator]]:
    return [
        WMF,
        Trending,
        Popular,
        ItemKnn,
        SVD,
        Clusters,
        UserKnn,
        Association,
        Friends,
        RatingMF,
        Content,
        TwoTower,
        Substitutes,
        Complements,
        Covisits,
        Repeats,
    ]


@hookimpl
def shortlist_rankers() -> list[type[Ranker]]:
    return [Logistic, Hinge, PageRank]


@hookimpl
def shortlist_rules() -> list[type[Rule]]:
    return [Diversity, Freshness, Exploration, Fatigue, Editorial, Objective]

"""The built-in plugins. They register through the same entry point as anyone's package."""

from shortlist_engine.api import Generator, Ranker, Rule, hookimpl
from shortlist_plugins.generators.association import Association
from shortlist_plugins.generators.clusters import Clusters
from shortlist_plugins.generators.friends import Friends
from shortlist_plugins.generators.item_knn import ItemKnn
from shortlist_plugins.generators.popular import Popular
from shortlist_plugins.generators.svd import SVD
from shortlist_plugins.generators.user_knn import UserKnn
from shortlist_plugins.generators.wmf import WMF
from shortlist_plugins.rankers.logistic import Logistic


@hookimpl
def shortlist_generators() -> list[type[Generator]]:
    return [WMF, Popular, ItemKnn, SVD, Clusters, UserKnn, Association, Friends]


@hookimpl
def shortlist_rankers() -> list[type[Ranker]]:
    return [Logistic]


@hookimpl
def shortlist_rules() -> list[type[Rule]]:
    return []

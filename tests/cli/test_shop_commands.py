"""Each command gives what the library does."""

import csv
import io

import pytest
from support import shop_catalog

import funkrec as fr
from funkrec.cli import run


@pytest.fixture
def funkrec(shop, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shop.save("model")

    def call(line, column="item"):
        status = run(line.split())
        out, error = capsys.readouterr()
        if column is None:
            return out + error
        assert status == 0, error
        return [int(row[column]) for row in csv.DictReader(io.StringIO(out))]

    return call


def test_contexts_and_rules(funkrec, shop, write):
    catalog = shop_catalog()
    rules = [
        fr.Boost(catalog.where(brand="own"), 2),
        fr.Cap(catalog, "aisle", 3),
        fr.Reserve([399], 1),
    ]
    expected = shop.recommend(3, context=[41, 45], exclude_seen=False, rules=rules).items.tolist()
    line = "recommend model --include-seen --boost brand=own:2 --cap aisle:3"
    assert funkrec(f"{line} --reserve 399:1 -u 3 --context 41,45") == expected
    write("user,item\n3,41\n3,45\n", "carts.csv"), write("item\n399\n", "new.csv")
    assert funkrec(f"{line} --reserve new.csv:1 --contexts carts.csv") == expected
    anonymous = shop.recommend(context=[41], items=catalog.where(brand="own"))
    assert funkrec("recommend model --context 41 --where brand=own") == anonymous.items.tolist()
    assert "write --cap COLUMN:COUNT" in funkrec("recommend model -u 3 --cap aisle", None)


def test_related_similar_and_audience(funkrec, shop, write):
    assert funkrec("related model -i 41,45") == shop.related_items([41, 45]).items.tolist()
    every = shop.related_items(shop.item_ids, 2, each=True, exclude=[42])
    assert funkrec("related model --all -n 2 --exclude 42") == every.items.tolist()
    similar = shop.similar_items(41, items=shop_catalog().where(aisle="aisle 5"))
    assert (
        funkrec("similar model -i 41 --only " + ",".join(map(str, range(100, 120))))
        == similar.items.tolist()
    )
    write("user\n" + "\n".join(map(str, range(50))), "users.csv")
    expected = shop.recommend_users(41, 5, users=range(50)).users.tolist()
    assert funkrec("audience model -i 41 -n 5 --users-file users.csv", "user") == expected


def test_update_and_forget(funkrec, write):
    write("item,aisle,brand\n900,Aisle 2,Own\n", "new.csv")
    assert "1 items have new features" in funkrec("update model --items new.csv -o model", None)
    assert funkrec("recommend model -u 3 --only 900,0 --include-seen") == [0, 900]
    assert "forgot 1 user(s), and withdrew 1" in funkrec("forget model -u 4 -i 0 -o model", None)
    assert funkrec("recommend model -u 3 --only 900,0 --include-seen") == [900]
    assert 4 not in fr.load("model").user_ids


def test_train_reports_buying_again(funkrec, purchases):
    purchases.to_csv("orders.csv", index=False)
    text = funkrec("train orders.csv -o model", None)
    assert "ndcg@10 with repeats" in text and "exclude_seen=False (--include-seen)" in text

import os
from contextlib import closing

import pytest
import yaml
from sqlalchemy import select

from long_term_task.ledger.db.models import Delivery
from long_term_task.notifications import conversation
from long_term_task.operations import replying
from tests.chat import ntfy
from tests.chat.telegram import Telegram
from tests.support import wait_for


@pytest.fixture(scope="module")
def ntfy_server(tmp_path_factory):
    with ntfy.running(tmp_path_factory.mktemp("ntfy")) as client:
        yield client


@pytest.fixture(params=["telegram", pytest.param("ntfy", marks=pytest.mark.slow)])
def phone(request, monkeypatch):
    """The owner's end of a chat. Ask for it before `manager`, which reads the variables."""
    if request.param == "telegram":
        made = Telegram()
    else:
        made = ntfy.Topic(request.getfixturevalue("ntfy_server"), request.param == "closed")
    for name, value in made.env.items():
        monkeypatch.setenv(name, value)
    yield made
    if request.param == "telegram":
        made.close()


@pytest.fixture
def configure(cli, project):
    def configure(**settings):
        (project / "config.yaml").write_text(yaml.safe_dump(settings))
        cli("config", "config.yaml")

    return configure


@pytest.fixture
def wake(phone, manager, store, configure):
    """wake() reads all that the chat still has, as a new service does. Gives ltt's messages."""
    configure(chat=phone.config)
    [(service, settings)] = phone.config.items()

    def is_all_sent():
        with store.read() as tx:
            waiting = tx.scalars(select(Delivery)).all()
        assert not any(each.error for each in waiting), [each.error for each in waiting]
        return not waiting

    def wake(reads=True):
        wait_for(is_all_sent)
        with closing(conversation.connect(service, settings, os.environ)) as place:
            if reads:
                replying.receive(manager._workspace, place, next(place.replies("Forgotten123")))
                wait_for(is_all_sent)
            conversation.send_notices(store, place)
        return phone.texts()

    return wake


@pytest.fixture
def asking_task(wake, make):
    task = make([{"id": "a", "title": "Report"}, {"id": "b", "title": "Send"}])
    task.ask("a", "Which database?", options=["staging", "production"])
    wake(reads=False)
    return task

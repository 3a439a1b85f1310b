"""Says who waits for what, once no thread can go on."""

from grader.kit.threads.hazards import Hazard, names, sentence
from grader.kit.threads.sites import Site, lines, quote
from grader.kit.threads.teams import Meeting
from grader.kit.threads.thread import Thread
from grader.kit.threads.transactions import Phase

MAX_GROUPS = 5


def deadlock(threads: list[Thread]) -> Hazard:
    groups: dict[Site, list[tuple[Thread, Meeting | Phase]]] = {}
    for thread in threads:
        if thread._asleep:
            on, site = thread._asleep
            groups.setdefault(site, []).append((thread, on))
    sites = list(groups)[:MAX_GROUPS]
    innermost = [lines(site)[:1] for site in sites]
    told, cast = [], {}
    for site in sites:
        waiting, on = [thread for thread, _ in groups[site]], groups[site][0][1]
        place = quote(site, depth=1 if innermost.count(lines(site)[:1]) == 1 else 3)
        wait = "wait" if waiting[1:] else "waits"
        told.append(f"{sentence(names(waiting))} {wait} at {place}. {_lack(on)}")
        cast[f"at wait {len(told)}" if sites[1:] else "waiting"] = waiting
    meetings = {on for group in groups.values() for _, on in group if isinstance(on, Meeting)}
    missed = {t for meeting in meetings for t in meeting.team if t not in meeting.brought}
    if ended := [thread for thread in threads if thread._ended and thread in missed]:
        told.append(f"{sentence(names(ended))} {'have' if ended[1:] else 'has'} ended.")
        cast["ended"] = ended
    return Hazard("deadlock", " ".join(told), sites[0], cast)


def _lack(on: Meeting | Phase) -> str:
    if isinstance(on, Phase):
        return f"{sentence(str(on))} has {on.state()}."
    return f"That {on.what} still needs {names(t for t in on.team if t not in on.brought)}."

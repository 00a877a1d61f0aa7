"""Keeps a copy of a search in a JSON file, with python-ldap's RFC 4533 client. A later run goes on from that file."""

import argparse
import json
import os

from ldap import SCOPE_SUBTREE
from ldap.ldapobject import SimpleLDAPObject
from ldap.syncrepl import SyncreplConsumer


class Mirror(SimpleLDAPObject, SyncreplConsumer):
    def __init__(self, url, path):
        super().__init__(url)
        self.path = path
        self.present = set()
        self.state = {"cookie": None, "entries": {}}
        if os.path.exists(path):
            with open(path) as file:
                self.state = json.load(file)
        # What this run was told: the DNs of whole entries, and every UUID.
        self.state.update(sent=[], named=[])

    def syncrepl_get_cookie(self):
        return self.state["cookie"]

    def syncrepl_set_cookie(self, cookie):
        self.state["cookie"] = cookie
        with open(self.path + ".new", "w") as file:
            json.dump(self.state, file)
        os.replace(self.path + ".new", self.path)

    def syncrepl_entry(self, dn, attributes, uuid):
        values = sorted((name, sorted(value.decode() for value in values)) for name, values in attributes.items())
        self.state["entries"][uuid] = (dn, values)
        self.state["sent"].append(dn)
        self.state["named"].append(uuid)

    def syncrepl_delete(self, uuids):
        for uuid in uuids:
            self.state["entries"].pop(uuid, None)
            self.state["named"].append(uuid)

    def syncrepl_present(self, uuids, refreshDeletes=False):
        if uuids is not None:
            self.present.update(uuids)
            self.state["named"].extend(uuids)
            return
        if not refreshDeletes:
            self.state["entries"] = {uuid: it for uuid, it in self.state["entries"].items() if uuid in self.present}
        self.present.clear()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["file", "url", "mode", "dn", "password", "base", "filter"]:
        parser.add_argument(name)
    given = parser.parse_args()
    mirror = Mirror(given.url, given.file)
    mirror.simple_bind_s(given.dn, given.password)
    attributes = ["*", "entryUUID", "memberOf"]
    search = mirror.syncrepl_search(given.base, SCOPE_SUBTREE, given.mode, filterstr=given.filter, attrlist=attributes)
    mirror.syncrepl_poll(search, all=1)


main()

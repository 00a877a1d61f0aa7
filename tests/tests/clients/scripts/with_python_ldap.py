"""python-ldap against the directory of office.rs."""

import os
import unittest

import ldap
import ldap.schema
from ldap.controls import SimplePagedResultsControl
from ldap.controls.libldap import AssertionControl, MatchedValuesControl
from ldap.controls.readentry import PostReadControl, PreReadControl
from ldap.controls.simple import ProxyAuthzControl
from ldap.controls.sss import SSSRequestControl
from ldap.controls.vlv import VLVRequestControl

SUFFIX = "dc=example,dc=com"
PEOPLE = f"ou=people,{SUFFIX}"
ADA = f"uid=ada,{PEOPLE}"
TEMPS = sorted(f"temp{number}" for number in range(120))


def uids(entries):
    return [attributes["uid"][0].decode() for _, attributes in entries]


class PythonLdap(unittest.TestCase):
    def connect(self, dn, password):
        connection = ldap.initialize(os.environ["OFFICE_URL"])
        connection.set_option(ldap.OPT_X_TLS_CACERTFILE, os.environ["OFFICE_CA"])
        connection.set_option(ldap.OPT_X_TLS_REQUIRE_CERT, ldap.OPT_X_TLS_DEMAND)
        connection.set_option(ldap.OPT_X_TLS_NEWCTX, 0)
        connection.start_tls_s()
        self.addCleanup(connection.unbind_s)
        connection.simple_bind_s(dn, password)
        return connection

    def setUp(self):
        self.admin = self.connect(f"cn=admin,{SUFFIX}", "admin-secret")

    def temps(self, *controls):
        search = self.admin.search_ext(PEOPLE, ldap.SCOPE_SUBTREE, "(uid=temp*)", ["uid"], serverctrls=list(controls))
        _, entries, _, replies = self.admin.result3(search)
        return uids(entries), {reply.controlType: reply for reply in replies}

    def test_a_user_binds_only_with_their_password(self):
        self.assertEqual(self.connect(ADA, "ada-secret").whoami_s(), f"dn:{ADA}")
        with self.assertRaises(ldap.INVALID_CREDENTIALS):
            self.connect(ADA, "wrong")

    def test_a_user_changes_their_password(self):
        bob = f"uid=bob,{PEOPLE}"
        self.connect(bob, "bob-secret").passwd_s(bob, "bob-secret", "another-secret")
        self.assertEqual(self.connect(bob, "another-secret").whoami_s(), f"dn:{bob}")

    def test_an_entry_reads_back_byte_for_byte_until_it_is_deleted(self):
        dn, renamed = f"cn=Zoë\\, Jr.,{PEOPLE}", f"cn=Zoë,{SUFFIX}"
        entry = {"cn": ["Zoë, Jr.".encode()], "sn": [b"Two  Spaces "], "jpegPhoto": [bytes(range(256))]}
        self.admin.add_s(dn, [("objectClass", [b"inetOrgPerson"]), *entry.items()])
        self.assertEqual(self.admin.read_s(dn, attrlist=list(entry)), entry)
        self.admin.rename_s(dn, "cn=Zoë", SUFFIX)
        self.assertTrue(self.admin.compare_s(renamed, "sn", b"two spaces"))
        self.admin.delete_s(renamed)
        with self.assertRaises(ldap.NO_SUCH_OBJECT):
            self.admin.read_s(renamed)

    def test_pages_hold_every_entry_once(self):
        paging, pages = SimplePagedResultsControl(True, 50, b""), []
        while not pages or paging.cookie:
            page, replies = self.temps(paging)
            paging.cookie = replies[paging.controlType].cookie
            pages.append(page)
        self.assertEqual([len(page) for page in pages], [50, 50, 20])
        self.assertEqual(sorted(sum(pages, [])), TEMPS)

    def test_the_server_sorts(self):
        found, _ = self.temps(SSSRequestControl(True, ["-uid:caseIgnoreOrderingMatch"]))
        self.assertEqual(found, TEMPS[::-1])

    def test_a_virtual_list_view_shows_a_window(self):
        window = VLVRequestControl(True, before_count=1, after_count=2, offset=10, content_count=0)
        found, replies = self.temps(SSSRequestControl(True, ["uid:caseIgnoreOrderingMatch"]), window)
        self.assertEqual(found, TEMPS[8:12])
        self.assertEqual(replies["2.16.840.1.113730.3.4.10"].content_count, len(TEMPS))

    def test_a_counter_is_incremented_only_from_the_asserted_value(self):
        eve, change = f"uid=eve,{PEOPLE}", [(ldap.MOD_INCREMENT, "uidNumber", b"1000")]
        unchanged = AssertionControl(True, "(uidNumber=10003)")
        controls = [unchanged, PreReadControl(True, ["uidNumber"]), PostReadControl(True, ["uidNumber"])]
        replies = self.admin.modify_ext_s(eve, change, controls)[3]
        values = {reply.controlType: int(reply.entry["uidNumber"][0]) for reply in replies}
        self.assertEqual(values, {PreReadControl.controlType: 10003, PostReadControl.controlType: 11003})
        with self.assertRaises(ldap.ASSERTION_FAILED):
            self.admin.modify_ext_s(eve, change, [unchanged])

    def test_only_matched_values_are_returned(self):
        control = MatchedValuesControl(True, f"(member=uid=bob,{PEOPLE})")
        staff = self.admin.read_s(f"cn=staff,ou=groups,{SUFFIX}", attrlist=["member"], serverctrls=[control])
        self.assertEqual(staff, {"member": [f"uid=bob,{PEOPLE}".encode()]})

    def test_the_admin_acts_with_a_users_rights(self):
        with self.assertRaises(ldap.INSUFFICIENT_ACCESS):
            self.admin.delete_ext_s(f"uid=temp0,{PEOPLE}", [ProxyAuthzControl(True, f"dn:{ADA}".encode())])

    def test_the_schema_parses(self):
        published = self.admin.read_subschemasubentry_s(self.admin.search_subschemasubentry_s(ADA))
        required, allowed = ldap.schema.SubSchema(published, check_uniqueness=2).attribute_types(["inetOrgPerson"])
        self.assertEqual({attribute.names[0] for attribute in required.values()}, {"objectClass", "cn", "sn"})
        self.assertIn("mail", [attribute.names[0] for attribute in allowed.values()])


if __name__ == "__main__":
    unittest.main()

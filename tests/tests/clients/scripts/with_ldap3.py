"""ldap3 against the directory of office.rs. It checks each name and value against the published schema."""

import os
import ssl
import unittest
from datetime import datetime
from uuid import UUID

import ldap3
from ldap3.core.exceptions import LDAPEntryAlreadyExistsResult, LDAPInvalidCredentialsResult

SUFFIX = "dc=example,dc=com"
PEOPLE = f"ou=people,{SUFFIX}"
ADA = f"uid=ada,{PEOPLE}"


class Ldap3(unittest.TestCase):
    def connect(self, dn, password):
        tls = ldap3.Tls(validate=ssl.CERT_REQUIRED, ca_certs_file=os.environ["OFFICE_CA"])
        server = ldap3.Server(os.environ["OFFICE_TLS_URL"], tls=tls, get_info=ldap3.ALL)
        connection = ldap3.Connection(server, dn, password, raise_exceptions=True)
        self.addCleanup(connection.unbind)
        connection.bind()
        return connection

    def setUp(self):
        self.reader = self.connect(f"cn=reader,{SUFFIX}", "reader-secret")

    def test_a_bind_discovers_the_server(self):
        server = self.reader.server
        self.assertEqual(server.info.naming_contexts, [SUFFIX])
        self.assertIn("1.2.840.113556.1.4.319", [control[0] for control in server.info.supported_controls])
        self.assertTrue(server.schema.is_valid())
        self.assertTrue(server.schema.attribute_types["uidNumber"].single_value)

    def test_values_have_the_types_of_their_syntaxes(self):
        self.reader.search(SUFFIX, "(uid=ada)", attributes=["*", "+", "memberOf"])
        [ada] = self.reader.entries
        self.assertEqual(ada.uidNumber.value, 10001)
        self.assertIsInstance(ada.modifyTimestamp.value, datetime)
        self.assertEqual(str(UUID(ada.entryUUID.value)), ada.entryUUID.value)
        self.assertEqual(ada.memberOf.values, [f"cn=engineers,ou=groups,{SUFFIX}"])
        self.assertNotIn("userPassword", ada.entry_attributes)

    def test_one_connection_binds_as_one_user_after_another(self):
        self.reader.rebind(ADA, "ada-secret")
        self.assertEqual(self.reader.extend.standard.who_am_i(), f"dn:{ADA}")
        with self.assertRaises(LDAPInvalidCredentialsResult):
            self.reader.rebind(f"uid=eve,{PEOPLE}", "wrong")
        self.assertIsNone(self.reader.extend.standard.who_am_i())

    def test_a_user_changes_their_password_without_naming_themselves(self):
        bob = f"uid=bob,{PEOPLE}"
        self.connect(bob, "bob-secret").extend.standard.modify_password(None, "bob-secret", "another-secret")
        self.assertTrue(self.connect(bob, "another-secret").bound)

    def test_pages_hold_every_entry_once(self):
        found = self.reader.extend.standard.paged_search(PEOPLE, "(uid=temp*)", paged_size=25, paged_criticality=True)
        self.assertCountEqual([entry["dn"] for entry in found], [f"uid=temp{n},{PEOPLE}" for n in range(120)])

    def test_the_abstraction_layer_writes(self):
        admin, dn = self.connect(f"cn=admin,{SUFFIX}", "admin-secret"), f"cn=Grace,{PEOPLE}"
        admin.add(dn, "inetOrgPerson", {"sn": "Hopper"})
        with self.assertRaises(LDAPEntryAlreadyExistsResult):
            admin.add(dn, "inetOrgPerson", {"sn": "Hopper"})
        cursor = ldap3.Reader(admin, ldap3.ObjectDef("inetOrgPerson", admin), PEOPLE, "sn: Hopper")
        grace = cursor.search()[0].entry_writable()
        grace.mail += "grace@example.com"
        self.assertTrue(grace.entry_commit_changes())
        self.assertTrue(self.reader.compare(dn, "mail", "GRACE@example.com"))


if __name__ == "__main__":
    unittest.main()

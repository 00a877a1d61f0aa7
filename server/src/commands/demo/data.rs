//! The demo's sample directory, and its writes. Everyone here is invented.

use replication::Uuid;
use schema::Dn;
use storage::{Attribute, Options};

use super::SUFFIX;
use crate::commands::CommandResult;
use crate::node::Node;

const PEOPLE: [(&str, &str, &str); 4] =
    [("ada", "Ada", "Marlowe"), ("bram", "Bram", "Okafor"), ("chen", "Chen", "Lindqvist"), ("dora", "Dóra", "Vasquez")];

pub(super) async fn plant(node: &Node) -> CommandResult {
    add(node, SUFFIX, &[("objectClass", "domain")]).await?;
    for unit in ["people", "groups"] {
        add(node, &format!("ou={unit},{SUFFIX}"), &[("objectClass", "organizationalUnit")]).await?;
    }
    for (uid, given, family) in PEOPLE {
        let (cn, mail) = (format!("{given} {family}"), format!("{uid}@example.com"));
        let values =
            [("objectClass", "inetOrgPerson"), ("cn", &cn), ("sn", family), ("givenName", given), ("mail", &mail)];
        add(node, &person(uid), &values).await?;
    }
    for (group, members) in [("admins", ["ada", "bram"]), ("editors", ["ada", "dora"])] {
        let [first, second] = members.map(person);
        let values = [("objectClass", "groupOfNames"), ("member", &first), ("member", &second)];
        add(node, &format!("cn={group},ou=groups,{SUFFIX}"), &values).await?;
    }
    Ok(())
}

pub(super) fn person(uid: &str) -> String {
    format!("uid={uid},ou=people,{SUFFIX}")
}

pub(super) fn parse(node: &Node, dn: &str) -> Result<Dn, schema::DnError> {
    node.setup().store.schema.parse_dn(dn.as_bytes())
}

pub(super) async fn add(node: &Node, dn: &str, values: &[(&str, &str)]) -> CommandResult {
    let (setup, dn) = (node.setup(), parse(node, dn)?);
    let attribute = |&(name, value): &(&str, &str)| {
        setup
            .store
            .schema
            .description(name.as_bytes())
            .map(|description| Attribute { description, values: vec![value.into()] })
    };
    let attributes = values.iter().map(attribute).collect::<Result<_, _>>()?;
    let options = Options { by: setup.admin.text(), ..Options::default() };
    Ok(node.write(|txn| txn.add(&dn, attributes, Uuid::new_v4(), options)).await?)
}

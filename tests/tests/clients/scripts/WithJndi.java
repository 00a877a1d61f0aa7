import java.io.FileInputStream;
import java.io.InputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Hashtable;
import java.util.List;
import java.util.stream.IntStream;
import javax.naming.AuthenticationException;
import javax.naming.Context;
import javax.naming.NameAlreadyBoundException;
import javax.naming.NameNotFoundException;
import javax.naming.NamingEnumeration;
import javax.naming.NamingException;
import javax.naming.directory.Attributes;
import javax.naming.directory.BasicAttributes;
import javax.naming.directory.DirContext;
import javax.naming.directory.SearchControls;
import javax.naming.directory.SearchResult;
import javax.naming.ldap.Control;
import javax.naming.ldap.InitialLdapContext;
import javax.naming.ldap.LdapContext;
import javax.naming.ldap.PagedResultsControl;
import javax.naming.ldap.PagedResultsResponseControl;
import javax.naming.ldap.SortControl;
import javax.naming.ldap.SortKey;
import javax.naming.ldap.StartTlsRequest;
import javax.naming.ldap.StartTlsResponse;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** JNDI against the directory of office.rs, used as Keycloak uses it. */
public final class WithJndi {
    private static final String PEOPLE = "ou=people,dc=example,dc=com";
    private static final String ADA = "uid=ada," + PEOPLE;
    private static final List<String> TEMPS =
        IntStream.range(0, 120).mapToObj(number -> "uid=temp" + number + "," + PEOPLE).sorted().toList();

    private WithJndi() {}

    public static void main(String[] arguments) throws Exception {
        SSLContext.setDefault(trustingTheOffice());
        LdapContext admin = afterStartTls("cn=admin,dc=example,dc=com", "admin-secret");
        aUserLogsInBySearchAndBind(admin);
        pagesHoldEveryEntryOnce(admin.newInstance(null));
        theServerSorts(admin.newInstance(null));
        aSearchClosedEarlyLeavesTheConnectionUsable(admin);
        aUserIsFollowedThroughChanges(admin);
        theSchemaParses(admin);
        admin.close();
    }

    private static void aUserLogsInBySearchAndBind(LdapContext admin) throws Exception {
        expect(List.of(ADA), find(admin, "(&(objectClass=inetOrgPerson)(uid=ADA))"));
        expect("ada", overLdaps(ADA, "ada-secret").getAttributes(ADA).get("uid").get());
        expectFailure(AuthenticationException.class, () -> overLdaps(ADA, "wrong"));
    }

    private static void pagesHoldEveryEntryOnce(LdapContext context) throws Exception {
        List<String> found = new ArrayList<>();
        int pages = 0;
        byte[] cookie = null;
        do {
            context.setRequestControls(new Control[] {new PagedResultsControl(50, cookie, Control.CRITICAL)});
            found.addAll(find(context, "(uid=temp*)"));
            cookie = ((PagedResultsResponseControl) context.getResponseControls()[0]).getCookie();
            pages++;
        } while (cookie != null);
        Collections.sort(found);
        expect(TEMPS, found);
        expect(3, pages);
    }

    private static void theServerSorts(LdapContext context) throws Exception {
        SortKey[] keys = {new SortKey("uid", true, "2.5.13.3")};
        context.setRequestControls(new Control[] {new SortControl(keys, Control.CRITICAL)});
        expect(TEMPS, find(context, "(uid=temp*)"));
    }

    private static void aSearchClosedEarlyLeavesTheConnectionUsable(LdapContext admin) throws Exception {
        NamingEnumeration<SearchResult> results = admin.search(PEOPLE, "(objectClass=*)", new SearchControls());
        results.next();
        results.close();
        expect(List.of(ADA), find(admin, "(uid=ada)"));
    }

    private static void aUserIsFollowedThroughChanges(LdapContext admin) throws Exception {
        String dn = "uid=grace," + PEOPLE;
        String renamed = "uid=hopper," + PEOPLE;
        Attributes grace = new BasicAttributes("objectClass", "inetOrgPerson");
        // Keycloak writes one space for a required attribute that it has no value for.
        grace.put("cn", " ");
        grace.put("sn", " ");
        admin.createSubcontext(dn, grace).close();
        Attributes stamps = admin.getAttributes(dn, new String[] {"entryUUID", "createTimestamp"});

        admin.modifyAttributes(dn, DirContext.REPLACE_ATTRIBUTE, new BasicAttributes("sn", "Hopper"));
        expectFailure(NameAlreadyBoundException.class, () -> admin.rename(dn, ADA));
        admin.rename(dn, renamed);
        expect(List.of(renamed), find(admin, "(entryUUID=" + stamps.get("entryUUID").get() + ")"));
        String changed = "(modifyTimestamp>=" + stamps.get("createTimestamp").get() + ")";
        expect(List.of(renamed), find(admin, "(&(sn=Hopper)" + changed + ")"));

        admin.destroySubcontext(renamed);
        expectFailure(NameNotFoundException.class, () -> admin.getAttributes(renamed));
    }

    private static void theSchemaParses(LdapContext admin) throws Exception {
        DirContext schema = admin.getSchema(ADA);
        expect(true, schema.getAttributes("ClassDefinition/person").get("MUST").contains("sn"));
        expect("true", schema.getAttributes("AttributeDefinition/uidNumber").get("SINGLE-VALUE").get());
    }

    private static List<String> find(LdapContext context, String filter) throws NamingException {
        SearchControls controls = new SearchControls(SearchControls.SUBTREE_SCOPE, 0, 0, new String[0], false, false);
        NamingEnumeration<SearchResult> results = context.search(PEOPLE, filter, controls);
        List<String> dns = new ArrayList<>();
        while (results.hasMore()) {
            dns.add(results.next().getNameInNamespace());
        }
        return dns;
    }

    private static LdapContext afterStartTls(String dn, String password) throws Exception {
        LdapContext context = new InitialLdapContext(environment("OFFICE_URL"), null);
        ((StartTlsResponse) context.extendedOperation(new StartTlsRequest())).negotiate();
        context.addToEnvironment(Context.SECURITY_PRINCIPAL, dn);
        context.addToEnvironment(Context.SECURITY_CREDENTIALS, password);
        context.reconnect(null);
        return context;
    }

    private static LdapContext overLdaps(String dn, String password) throws NamingException {
        Hashtable<String, String> environment = environment("OFFICE_TLS_URL");
        environment.put(Context.SECURITY_PRINCIPAL, dn);
        environment.put(Context.SECURITY_CREDENTIALS, password);
        return new InitialLdapContext(environment, null);
    }

    private static Hashtable<String, String> environment(String urlVariable) {
        Hashtable<String, String> environment = new Hashtable<>();
        environment.put(Context.INITIAL_CONTEXT_FACTORY, "com.sun.jndi.ldap.LdapCtxFactory");
        environment.put(Context.PROVIDER_URL, System.getenv(urlVariable));
        return environment;
    }

    private static SSLContext trustingTheOffice() throws Exception {
        KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
        store.load(null);
        try (InputStream file = new FileInputStream(System.getenv("OFFICE_CA"))) {
            store.setCertificateEntry("office", CertificateFactory.getInstance("X.509").generateCertificate(file));
        }
        TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(store);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        return context;
    }

    private static void expect(Object wanted, Object got) {
        if (!wanted.equals(got)) {
            throw new AssertionError("wanted " + wanted + ", got " + got);
        }
    }

    private static void expectFailure(Class<? extends NamingException> wanted, Operation operation) {
        try {
            operation.run();
        } catch (NamingException failure) {
            expect(wanted, failure.getClass());
            return;
        }
        throw new AssertionError("wanted " + wanted + ", but the operation succeeded");
    }

    private interface Operation {
        void run() throws NamingException;
    }
}

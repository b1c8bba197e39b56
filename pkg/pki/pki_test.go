package pki

import (
	"crypto/x509"
	"testing"
	"time"
)

func TestLeavesAreTrustedForTheirUseAlone(t *testing.T) {
	authority, err := NewAuthority("test")
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(authority.Cert))
	trusted := func(pair Pair, err error, options x509.VerifyOptions) bool {
		t.Helper()
		parsed, parseErr := pair.TLS()
		if err != nil || parseErr != nil {
			t.Fatal(err, parseErr)
		}
		options.Roots = roots
		_, err = parsed.Leaf.Verify(options)
		return err == nil
	}
	asClient := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	server, serverErr := authority.IssueServer("sealos.hub", Year)
	client, clientErr := authority.IssueClient("user", "group", Year)
	for name, ok := range map[string]bool{
		"server by its name":       trusted(server, serverErr, x509.VerifyOptions{DNSName: "sealos.hub"}),
		"no server by other names": !trusted(server, serverErr, x509.VerifyOptions{DNSName: "example.com"}),
		"server is no client":      !trusted(server, serverErr, x509.VerifyOptions{KeyUsages: asClient}),
		"client on a slow clock":   trusted(client, clientErr, x509.VerifyOptions{KeyUsages: asClient, CurrentTime: time.Now().Add(-10 * time.Minute)}),
		"client expires":           !trusted(client, clientErr, x509.VerifyOptions{KeyUsages: asClient, CurrentTime: time.Now().Add(2 * Year)}),
	} {
		if !ok {
			t.Error(name)
		}
	}
}

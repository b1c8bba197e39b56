// Package relay passes blobs from host to host, over TLS that only the hosts of one run can speak.
package relay

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"time"

	"slipway/pkg/node"
)

const serverName = "relay.slipway.invalid"

// NewIdentity makes the credential of one run. It is kept in memory only, and so needs no expiry,
// which a host with a wrong clock would trip over.
func NewIdentity() (node.RelayIdentity, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return node.RelayIdentity{}, err
	}
	template := &x509.Certificate{
		DNSNames:    []string{serverName},
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	var identity node.RelayIdentity
	if identity.Cert, err = x509.CreateCertificate(rand.Reader, template, template, public, private); err != nil {
		return identity, err
	}
	identity.Key, err = x509.MarshalPKCS8PrivateKey(private)
	return identity, err
}

// tlsConfig serves both ends: each accepts only a holder of the same key.
func tlsConfig(identity node.RelayIdentity) (*tls.Config, error) {
	cert, err := x509.ParseCertificate(identity.Cert)
	if err != nil {
		return nil, err
	}
	key, err := x509.ParsePKCS8PrivateKey(identity.Key)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(cert)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{identity.Cert}, PrivateKey: key}},
		ServerName:   serverName, RootCAs: trusted,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: trusted,
		DynamicRecordSizingDisabled: true,
	}, nil
}

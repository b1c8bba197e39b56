package image

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/BurntSushi/toml"
	"go.podman.io/common/pkg/auth"
	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/pkg/sysregistriesv2"
	"go.podman.io/image/v5/signature"
	"go.podman.io/image/v5/types"
	"go.podman.io/storage/pkg/configfile"
)

// configure supplies the files that containers/image insists on, where the machine has none.
func (s *Store) configure() error {
	s.system.BigFilesTemporaryDir = s.scratch.dir
	s.system.AuthFilePath = auth.GetDefaultAuthFile()
	s.system.DockerRegistryUserAgent = "slipway"

	attachments, err := s.scratch.write("registries.d/default.yaml", []byte("default-docker: {use-sigstore-attachments: true}\n"))
	if err != nil {
		return err
	}
	s.attachmentsDir = filepath.Dir(attachments)
	if s.options.PublicKey != "" {
		if s.keyPolicyPath, err = s.writeKeyPolicy(); err != nil {
			return err
		}
	}

	_, err = signature.DefaultPolicy(nil)
	if errors.Is(err, configfile.ErrConfigFileNotFound) {
		s.system.SignaturePolicyPath, err = s.scratch.write("policy.json", []byte(`{"default":[{"type":"insecureAcceptAnything"}]}`))
	}
	if err != nil || len(s.options.InsecureRegistries) == 0 {
		return err
	}
	return s.allowInsecureRegistries()
}

// allowInsecureRegistries writes the machine's registries.conf again, with the user's exceptions.
func (s *Store) allowInsecureRegistries() error {
	known, err := sysregistriesv2.GetRegistries(nil)
	if err != nil {
		return err
	}
	conf := sysregistriesv2.V2RegistriesConf{Registries: slices.Clone(known)}
	if conf.CredentialHelpers, err = sysregistriesv2.CredentialHelpers(nil); err != nil {
		return err
	}
	for _, host := range s.options.InsecureRegistries {
		if reference.DomainRegexp.FindString(host) != host || host == "" {
			return fmt.Errorf("the insecure registry %q is not HOST or HOST:PORT", host)
		}
		i := slices.IndexFunc(conf.Registries, func(r sysregistriesv2.Registry) bool { return r.Prefix == host })
		if i < 0 {
			i = len(conf.Registries)
			conf.Registries = append(conf.Registries, sysregistriesv2.Registry{Prefix: host, Endpoint: sysregistriesv2.Endpoint{Location: host}})
		}
		conf.Registries[i].Insecure = true
	}
	var text bytes.Buffer
	if err := toml.NewEncoder(&text).Encode(conf); err != nil {
		return err
	}
	s.system.SystemRegistriesConfPath, err = s.scratch.write("registries.conf", text.Bytes())
	s.system.SystemRegistriesConfDirPath = filepath.Join(s.scratch.dir, "registries.conf.d")
	return err
}

// SystemWith is System with the credentials and TLS settings of one command, if there are any.
func (s *Store) SystemWith(command *types.SystemContext) *types.SystemContext {
	system := s.System()
	if command != nil {
		system.AuthFilePath, system.DockerAuthConfig = cmp.Or(command.AuthFilePath, system.AuthFilePath), command.DockerAuthConfig
		system.DockerCertPath, system.DockerInsecureSkipTLSVerify = command.DockerCertPath, command.DockerInsecureSkipTLSVerify
		system.SignaturePolicyPath = cmp.Or(command.SignaturePolicyPath, system.SignaturePolicyPath)
	}
	return system
}

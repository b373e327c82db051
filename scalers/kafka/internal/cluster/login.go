package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
	"github.com/jcmturner/gokrb5/v8/krberror"
	"github.com/xdg-go/scram"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/oauth"
)

// SASL is the keys of a login.
type SASL struct {
	Mechanism string         `key:"sasl" enum:"none,plaintext,scram_sha256,scram_sha512,oauthbearer,gssapi,aws_msk_iam" help:"The kind of login."`
	Username  string         `key:"username" help:"The login's name, or for OAuth the client's id."`
	Password  scalers.Secret `key:"password" help:"The login's password, or for OAuth the client's secret."`

	TokenProvider string            `key:"saslTokenProvider" default:"bearer" enum:"bearer,aws_msk_iam" help:"For 'oauthbearer': 'bearer' uses the client credentials grant, and 'aws_msk_iam' signs with AWS credentials."`
	TokenEndpoint string            `key:"oauthTokenEndpointUri" example:"https://login.invalid" help:"The OAuth token endpoint's URL."`
	Scopes        []string          `key:"scopes" help:"The OAuth scopes to ask for."`
	Extensions    map[string]string `key:"oauthExtensions" help:"Pairs of 'name=value' that go to the broker with the token."`

	// The Kerberos library reads files, and dials whatever KDC they name.
	Realm              string `key:"realm" help:"The Kerberos realm of 'username'."`
	ServiceName        string `key:"kerberosServiceName" default:"kafka" help:"The first part of the brokers' principals."`
	DisableFAST        bool   `key:"kerberosDisableFAST" help:"Turns off FAST negotiation, as Active Directory needs."`
	KerberosConfigPath string `key:"kerberosConfigPath,admin" help:"The path of 'krb5.conf' on the server."`
	KeytabPath         string `key:"keytabPath,admin" help:"The path of a keytab on the server."`
	CCachePath         string `key:"ccachePath,admin" help:"The path of a ticket cache on the server."`

	KerberosConfig struct{} `key:"kerberosConfig" refuse:"mount the file in the server, and give kerberosConfigPath in a named connection (connectionRef)"`
	Keytab         struct{} `key:"keytab" refuse:"mount the file in the server, and give keytabPath in a named connection (connectionRef)"`
	CCacheName     struct{} `key:"ccacheName" refuse:"mount the file in the server, and give ccachePath in a named connection (connectionRef)"`
}

// A TokenFunc returns a valid OAUTHBEARER token. It is called for each new
// socket, so it keeps a token that is costly to get.
type TokenFunc func(ctx context.Context) (string, error)

const mskIAM = "aws_msk_iam"

// UsesMSK reports whether the keys ask for Amazon MSK's IAM login.
func (s SASL) UsesMSK() bool { return s.TokenProvider == mskIAM || s.Mechanism == mskIAM }

// CheckLogin checks the keys against each other, and clears those that go unused.
func (s *SASL) CheckLogin() error {
	if s.Mechanism == mskIAM {
		s.Mechanism, s.TokenProvider = "oauthbearer", mskIAM
	}
	if s.UsesMSK() && s.Mechanism != "oauthbearer" {
		return scalers.KeyErrorf("saslTokenProvider", "aws_msk_iam needs sasl: oauthbearer").Also("sasl")
	}
	switch s.Mechanism {
	case "", "none":
		if s.Mechanism == "" && (s.Username != "" || s.Password != "") {
			return scalers.KeyErrorf("sasl", "username and password need a mechanism; set one, or none to leave them unused")
		}
		*s = SASL{}
		return nil
	case "gssapi":
		return s.checkKerberos()
	case "oauthbearer":
		return s.checkOAuth()
	}
	return s.checkPassword()
}

func (s SASL) checkPassword() error {
	if s.Username == "" || s.Password == "" {
		return scalers.KeyErrorf("username,password", "sasl: %s needs both", s.Mechanism).Also("sasl,saslTokenProvider")
	}
	return nil
}

// The syntax of an extension, from RFC 7628.
var (
	extensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[ -~]+$`)
)

func (s SASL) checkOAuth() error {
	if s.UsesMSK() {
		return nil
	}
	errs := []error{s.checkPassword()}
	if u, err := url.Parse(s.TokenEndpoint); err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
		errs = append(errs, scalers.KeyErrorf("oauthTokenEndpointUri", "sasl: oauthbearer needs the http or https URL of the token endpoint").
			Also("sasl,saslTokenProvider"))
	}
	for name, value := range s.Extensions {
		if name == sarama.SASLExtKeyAuth || !extensionName.MatchString(name) || !extensionValue.MatchString(value) {
			errs = append(errs, scalers.KeyErrorf("oauthExtensions", "each needs a name of letters, other than auth, and a printable value").
				Also("sasl,saslTokenProvider"))
			break
		}
	}
	return errors.Join(errs...)
}

func (s SASL) checkKerberos() error {
	var errs []error
	if s.KerberosConfigPath == "" {
		errs = append(errs, scalers.KeyErrorf("kerberosConfigPath", "sasl: gssapi needs it, from a named connection (connectionRef)").Also("sasl"))
	}
	if s.Username == "" || s.Realm == "" {
		errs = append(errs, scalers.KeyErrorf("username,realm", "sasl: gssapi needs both").Also("sasl"))
	}
	proofs := 0
	for _, given := range []string{s.Password.Reveal(), s.KeytabPath, s.CCachePath} {
		if given != "" {
			proofs++
		}
	}
	if proofs != 1 {
		errs = append(errs, scalers.KeyErrorf("password,keytabPath,ccachePath", "sasl: gssapi needs exactly one").Also("sasl"))
	}
	return errors.Join(errs...)
}

// ClientCredentials gets tokens from the endpoint, if the login is by OAuth.
func (s SASL) ClientCredentials() (TokenFunc, error) {
	if s.Mechanism != "oauthbearer" {
		return nil, nil
	}
	grant := oauth.OAuth{TokenURI: s.TokenEndpoint, ClientID: s.Username, ClientSecret: s.Password, Scopes: s.Scopes}
	source, err := grant.Tokens(bearer.HTTPClient())
	if err != nil {
		return nil, err
	}
	return source.Token, nil
}

// configure sets up sarama's login. token is called whenever it logs in by OAUTHBEARER.
func (s SASL) configure(config *sarama.Config, token func() (string, error)) {
	sasl := &config.Net.SASL
	sasl.Enable, sasl.User, sasl.Password = s.Mechanism != "", s.Username, s.Password.Reveal()
	switch s.Mechanism {
	case "plaintext":
		sasl.Mechanism = sarama.SASLTypePlaintext
	case "scram_sha256":
		sasl.Mechanism = sarama.SASLTypeSCRAMSHA256
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramLogin{hash: scram.SHA256} }
	case "scram_sha512":
		sasl.Mechanism = sarama.SASLTypeSCRAMSHA512
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramLogin{hash: scram.SHA512} }
	case "oauthbearer":
		sasl.Mechanism, sasl.TokenProvider = sarama.SASLTypeOAuth, tokenLogin{token, s.Extensions}
	case "gssapi":
		sasl.Mechanism = sarama.SASLTypeGSSAPI
		sasl.GSSAPI = sarama.GSSAPIConfig{
			AuthType: sarama.KRB5_USER_AUTH, Username: s.Username, Realm: s.Realm, Password: s.Password.Reveal(),
			KerberosConfigPath: s.KerberosConfigPath, KeyTabPath: s.KeytabPath, CCachePath: s.CCachePath,
			ServiceName: s.ServiceName, DisablePAFXFAST: s.DisableFAST,
		}
		if s.KeytabPath != "" {
			sasl.GSSAPI.AuthType = sarama.KRB5_KEYTAB_AUTH
		} else if s.CCachePath != "" {
			sasl.GSSAPI.AuthType = sarama.KRB5_CCACHE_AUTH
		}
	}
}

type tokenLogin struct {
	token      func() (string, error)
	extensions map[string]string
}

func (t tokenLogin) Token() (*sarama.AccessToken, error) {
	token, err := t.token()
	return &sarama.AccessToken{Token: token, Extensions: t.extensions}, err
}

// maxSCRAMIterations bounds the hashing that a broker can ask for. Kafka allows 16,384.
const maxSCRAMIterations = 100_000

type scramLogin struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

func (s *scramLogin) Begin(user, password, authzID string) error {
	// Kafka hashes a password as it was typed, without SASLprep.
	client, err := s.hash.NewClientUnprepped(user, password, authzID)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}

func (s *scramLogin) Step(challenge string) (string, error) {
	for field := range strings.SplitSeq(challenge, ",") {
		if text, ok := strings.CutPrefix(field, "i="); ok {
			if n, _ := strconv.Atoi(text); n > maxSCRAMIterations {
				return "", fmt.Errorf("the broker asks for %d SCRAM iterations, over the limit of %d", n, maxSCRAMIterations)
			}
		}
	}
	return s.ClientConversation.Step(challenge)
}

// refusesLogin reports whether err is a verdict on the credentials, and not an outage.
func refusesLogin(err error) bool {
	if failed, ok := errors.AsType[krberror.Krberror](err); ok {
		return failed.RootCause == krberror.KDCError || failed.RootCause == krberror.DecryptingError
	}
	// crypto/tls gives the peer's alerts no type of their own.
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "remote error" {
		return strings.Contains(failed.Err.Error(), "certificate")
	}
	return errors.Is(err, sarama.ErrSASLAuthenticationFailed) || errors.Is(err, sarama.ErrUnsupportedSASLMechanism) ||
		errors.Is(err, sarama.ErrIllegalSASLState)
}

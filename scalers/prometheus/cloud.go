package prometheus

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/backlog-scaler/backlog-scaler/scalers"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/awsauth"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/azureauth"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/bearer"
	"github.com/backlog-scaler/backlog-scaler/scalers/kit/gcpauth"
)

// azureResources is the audience of a token for Azure Monitor's Prometheus.
var azureResources = map[azureauth.Cloud]string{
	azureauth.Public:       "https://prometheus.monitor.azure.com",
	azureauth.USGovernment: "https://prometheus.monitor.azure.us",
	azureauth.China:        "https://prometheus.monitor.azure.cn",
}

// cloudKeys are the logins of the clouds' managed Prometheus services.
type cloudKeys struct {
	ServerIdentity bool   `key:"serverIdentity,admin" help:"Log in to a cloud as the server itself."`
	Provider       string `key:"identityProvider,admin" enum:"aws,azure,gcp" help:"The cloud for 'serverIdentity'."`

	awsauth.AWS
	Region string `key:"awsRegion" example:"us-east-1" help:"Sign requests for Amazon Managed Service for Prometheus, in this region."`

	azureauth.Azure
	AzureResource string `key:"azureManagedPrometheusResourceURL" help:"The audience of a token for Azure Monitor, in place of the cloud's own. 'cloud: Private' needs it."`

	gcpauth.Google
}

// clouds lists the clouds that the keys ask for.
func (k cloudKeys) clouds() []string {
	var asked []string
	if k.Provider == "aws" || k.Region != "" || k.AWS.Given() {
		asked = append(asked, "aws")
	}
	if k.Provider == "azure" || k.AzureResource != "" || k.Azure.Given() {
		asked = append(asked, "azure")
	}
	if k.Provider == "gcp" || k.Google.Given() {
		asked = append(asked, "gcp")
	}
	return asked
}

// loginKey names the main key of each cloud that the keys ask for, with commas between.
func (k cloudKeys) loginKey() string {
	if k.Provider != "" {
		return "identityProvider"
	}
	return strings.NewReplacer("aws", "awsRegion", "azure", "azureClientID", "gcp", "credentials").Replace(strings.Join(k.clouds(), ","))
}

func (k cloudKeys) checkCloud() error {
	switch asked := strings.Join(k.clouds(), " and "); asked {
	case "":
		if k.ServerIdentity {
			return scalers.KeyErrorf("identityProvider", "required with serverIdentity; one of aws, azure, gcp").Also("serverIdentity")
		}
		return nil
	case "aws":
		return k.AWS.Check(k.Region, k.ServerIdentity)
	case "azure":
		if k.Cloud == azureauth.Private && k.AzureResource == "" {
			return scalers.KeyErrorf("azureManagedPrometheusResourceURL", "required when cloud is Private").Also("cloud")
		}
		return k.Azure.Check(k.ServerIdentity)
	case "gcp":
		return k.Google.Check(k.ServerIdentity)
	default:
		return scalers.KeyErrorf(k.loginKey(), "the keys ask for logins to %s; keep one", asked)
	}
}

// A signer adds a login that changes over time to a finished request.
type signer func(*http.Request) error

// cloudSigner returns nil if the keys ask for no cloud.
func (k cloudKeys) cloudSigner(ctx context.Context) (signer, error) {
	switch strings.Join(k.clouds(), "") {
	case "aws":
		return k.awsSigner(ctx)
	case "azure":
		tokens, err := k.Tokens(cmp.Or(k.AzureResource, azureResources[k.Cloud]), k.ServerIdentity)
		return bearerSigner(tokens), err
	case "gcp":
		login, err := k.Login(gcpauth.MonitoringRead, k.ServerIdentity)
		if err != nil {
			return nil, err
		}
		return bearerSigner(login.Source), nil
	}
	return nil, nil
}

func (k cloudKeys) awsSigner(ctx context.Context) (signer, error) {
	provider, err := k.Credentials(ctx, k.Region, k.ServerIdentity)
	if err != nil {
		return nil, err
	}
	sigV4, emptyBody := v4.NewSigner(), fmt.Sprintf("%x", sha256.Sum256(nil))
	return func(request *http.Request) error {
		credentials, err := provider.Retrieve(request.Context())
		if err != nil {
			return fmt.Errorf("getting AWS credentials: %w", err)
		}
		return sigV4.SignHTTP(request.Context(), credentials, request, emptyBody, "aps", k.Region, time.Now())
	}, nil
}

func bearerSigner(tokens *bearer.Source) signer {
	return func(request *http.Request) error {
		token, err := tokens.Token(request.Context())
		request.Header.Set("Authorization", "Bearer "+token)
		return err
	}
}

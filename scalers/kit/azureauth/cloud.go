package azureauth

import (
	"errors"
	"strings"
)

// A Cloud is one of Azure's separate installations.
type Cloud string

// The clouds, as the cloud key names them.
const (
	Public       Cloud = "AzurePublicCloud"
	USGovernment Cloud = "AzureUSGovernmentCloud"
	China        Cloud = "AzureChinaCloud"
	Private      Cloud = "Private"
)

var authorities = map[Cloud]string{
	Public:       "https://login.microsoftonline.com",
	USGovernment: "https://login.microsoftonline.us",
	China:        "https://login.chinacloudapi.cn",
}

// UnmarshalText implements encoding.TextUnmarshaler. Case does not matter.
func (c *Cloud) UnmarshalText(text []byte) error {
	for _, cloud := range []Cloud{Public, USGovernment, China, Private} {
		if strings.EqualFold(string(text), string(cloud)) {
			*c = cloud
			return nil
		}
	}
	return errors.New("must be AzurePublicCloud, AzureUSGovernmentCloud, AzureChinaCloud or Private")
}

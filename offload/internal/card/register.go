package card

import "github.com/weft-hpc/weft/verbs"

// Register registers data with pd for local access. Task lists give peers none.
func Register(pd *verbs.ProtectionDomain, data []byte, writable bool) (Region, error) {
	var access verbs.Access
	if writable {
		access = verbs.LocalWrite
	}
	region, err := pd.Register(data, access)
	if err != nil {
		return nil, err
	}
	return region, nil
}

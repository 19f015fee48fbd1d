#!/bin/sh
# Makes the certificate that a cluster's scheduler, workers and clients share, and the authority that they trust.
set -eu

case $#:${1:-} in
1:[!-]*) folder=$1 ;;
*)
    echo "Usage: [DAYS=365] $0 DIR    makes DIR/ca.crt, DIR/tls.crt and DIR/tls.key" >&2
    exit 2
    ;;
esac

# New ones would lock their owner out of a cluster that is running with the old.
for name in ca.crt tls.crt tls.key; do
    if [ -e "$folder/$name" ]; then
        echo "$folder/$name exists. To renew the certificates, delete ca.crt, tls.crt and tls.key first." >&2
        exit 1
    fi
done

umask 077
days=${DAYS:-365}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT # with the authority's key, so that it can never vouch for anyone else

cat >"$work/openssl.cnf" <<'CONFIG'
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:true, pathlen:0
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[tls]
basicConstraints = critical, CA:false
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth, clientAuth
subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid
CONFIG

(
    cd "$work"
    openssl ecparam -genkey -name prime256v1 -noout -out ca.key
    openssl ecparam -genkey -name prime256v1 -noout -out tls.key
    openssl req -config openssl.cnf -new -x509 -sha256 -days "$days" -extensions ca \
        -key ca.key -subj "/CN=tbdask authority" -out ca.crt
    # No host is named: Dask checks who signed a certificate, not where it is used.
    openssl req -config openssl.cnf -new -key tls.key -subj "/CN=tbdask" -out tls.csr
    openssl x509 -req -sha256 -days "$days" -extfile openssl.cnf -extensions tls \
        -in tls.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out tls.crt 2>log || { cat log >&2 && exit 1; }
)

mkdir -p "$folder"
mv "$work/ca.crt" "$work/tls.crt" "$work/tls.key" "$folder"
echo "Made ca.crt, tls.crt and tls.key in $folder, valid for $days days. Whoever has tls.key can run code on the cluster."

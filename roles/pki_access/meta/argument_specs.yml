---
argument_specs:
  main:
    short_description: Give people rights in the cluster that can be taken back
    description:
      - A grant is a short certificate with a group of its own, and a binding of that group to a role. The kubeconfig is
        written on the controller, and the API is reached through a control-plane host.
      - The playbook C(user_kubeconfig) reads the same variables, except those about roles, requests and grants. It makes no
        binding and needs no running cluster.
      - It reads the variables of the role C(pki) too.
    author: The certwright authors
    options:
      pki_access:
        type: str
        required: true
        choices: [grant, list, revoke]
        description: What to do. C(grant) changes nothing while the file holds a grant of the same role with more than a
          third of its time left.
      pki_user:
        type: raw
        description: The person's name in Kubernetes. A grant refuses a name that starts with C(system:).
      pki_user_cluster_role:
        type: raw
        description: The ClusterRole to grant. It holds in all namespaces unless I(pki_user_namespace) is set.
      pki_user_role:
        type: raw
        description: In place of a ClusterRole, the Role of I(pki_user_namespace) to grant.
      pki_user_namespace:
        type: raw
        description: The namespace in which the role is granted, and that of the kubeconfig's context.
      pki_user_valid_for:
        type: raw
        description: How long the certificate lasts. By default C(8h) for a grant and C(30d) for C(user_kubeconfig). When it
          is set, a certificate with more than twice as long left is replaced in the file.
      pki_user_max_valid_for:
        type: raw
        description: The longest that any user's certificate lasts; one that asks for more is shortened, with a warning.
          C(site) records it in the CA directory, so that it holds for the modules too. Unset, there is no cap.
      pki_user_dest:
        type: raw
        description: The kubeconfig on the controller. By default C(~/.kube/<user>@<cluster>.conf), or C(~/.kube/config)
          with I(pki_user_merge).
      pki_user_csr:
        type: raw
        description: A file on the controller with the person's certificate request. Only its key is used, and the
          kubeconfig then holds no private key.
      pki_user_grant:
        type: raw
        description: The ID of the one grant to revoke. By default all of the person's are.
      pki_user_groups:
        type: raw
        description: For C(user_kubeconfig), the person's groups, as a list or with commas. A grant refuses them.
      pki_user_merge:
        type: raw
        description: Whether to add to the file, and keep its other entries and its current context. By default it is replaced.
      pki_user_server:
        type: raw
        description: Where kubectl finds the API server. By default I(pki_api_endpoint), or the first control-plane host.
      pki_user_cluster:
        type: raw
        description: The name of the cluster's entry in the kubeconfig. By default I(pki_cluster_name), or C(kubernetes).
      pki_user_context:
        type: raw
        description: The name of the context. By default C(<user>@<cluster>).
      pki_user_key_type:
        type: raw
        description: The type of the person's key. By default the layout's.
      pki_user_force:
        type: raw
        description: Whether to issue a new key and certificate although the file's are right. With C(grant) that is a new grant.

"""The names of the fields that hold strings, in the Kubeflow, Apache and Stackable CRDs and in a pod template.

A name has one type wherever it appears, but for the few that `field_types` tells apart by their parent. A field that
is not listed keeps the type that it was written with, so a number or a flag in a newer CRD is never turned into text.
"""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


STRING_FIELDS = _names("""
    absoluteTimeout accessStyle action apiGroup apiVersion appProtocol audience backendRequest backoff batchScheduler
    bucketName cachingMode certificateChainPath claimName clusterIP conditionType configFile configMap configuration
    containerName coreLimit coreRequest creationTimestamp credentialBundlePath custom customLogDirectory datasetName
    datasetUUID deletionTimestamp deploymentMode devicePath directory diskName diskURI dnsPolicy driver effect
    endpoints externalName externalTrafficPolicy fieldPath fieldsType files fsGroupChangePolicy fsType gateway
    generateName gmsaCredentialSpec gmsaCredentialSpecName group hadoopConfigMap host hostIP hostname hostnameOverride
    idleTimeout image imagePullPolicy ingressClassName ingressURLFormat initiatorName internalTrafficPolicy ip
    ipFamilyPolicy iqn iscsiInterface jars javaOptions jdkVersion jmxExporterJar key keyPath keyring keyType kind
    kubernetesMaster level lifetimeType loadBalancerClass loadBalancerIP localhostProfile mainApplicationFile
    mainClass manager medium memory memoryLimit memoryOverhead memoryOverheadFactor method metricsProperties
    metricsPropertiesFile mode mountPath mountPropagation name namespace nodeAffinityPolicy nodeName nodeTaintsPolicy
    operation operator path pathType pdID pdName podGroupName podName pool portName preemptionPolicy prefix
    priorityClassName procMount productVersion protectionDomain protocol proxyUser pullPolicy pyFiles pythonVersion
    queue recursiveReadOnly reference registry replaceFullPath replacePrefixMatch repo repository request
    requestedSecretLifetime resource resourceClaimName resourceClaimTemplateName resourceName resourceRetainPolicy
    resourceVersion restartPolicy revision role runAsUserName runtimeClassName scalaVersion schedulerName scheme
    secretClass secretFile secretName secretType sectionName selfLink seLinuxChangePolicy server service
    serviceAccount serviceAccountName servicePortName serviceType sessionAffinity sessionName shareName signerName
    sparkConfigMap sparkRFiles sparkVersion stackableVersion stopSignal storageClassName storageMode storagePolicyID
    storagePolicyName storagePool subdomain subPath subPathExpr subresource supplementalGroupsPolicy system
    targetContainerName targetPortal tenant terminationMessagePath terminationMessagePolicy time topologyKey
    trafficDistribution type uid useDefaultGateways user value vectorAggregatorConfigMapName volume
    volumeAttributesClassName volumeID volumeMode volumeName volumeNamespace volumePath whenUnsatisfiable workingDir
""")

STRING_LISTS = _names("""
    accessModes add allowedHeaders allowedResponseHeaders allowHeaders allowMethods allowOrigins archives args
    arguments clusterIPs command driverArgs drop excludePackages exposeHeaders externalIPs files finalizers hostnames
    hosts imagePullSecrets ipFamilies jars listenerVolumes loadBalancerSourceRanges matchLabelKeys mismatchLabelKeys
    monitors nameservers namespaces packages portals pyFiles remove removeRegex repositories requirements searches
    services targetWWNs values wwids
""")

STRING_MAPS = _names("""
    annotations cliOverrides data envOverrides envVars hadoopConf ingressAnnotations labels matchLabels nodeSelector
    options selector serviceAnnotations serviceLabels sparkConf userAnnotations volumeAttributes
""")

# These take an integer or a string, but no fraction: `cpu: 0.5` has to be sent as "0.5".
INT_OR_STRING_FIELDS = _names("divisor limit max min port sizeLimit targetPort")
INT_OR_STRING_MAPS = _names("limits overhead requests resources")

# Jinja renders a dict's values as text, so the settings that people template arrive as "2" and "True".
INTEGER_FIELDS = _names("""
    cores initExecutors initialExecutors instances maxExecutors maxRestartAttempts minExecutors onFailureRetries
    onFailureRetryInterval onSubmissionFailureRetries onSubmissionFailureRetryInterval quantity replicas
    retryOnFailureCount terminationGracePeriodSeconds timeToLiveSeconds
""")
BOOLEAN_FIELDS = _names("deleteOnTermination enabled hostNetwork shuffleTrackingEnabled suspend")

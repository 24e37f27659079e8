"""Names that hold a secret, and names that only sound so. Both storing and masking are tested against them."""

SECRET_PROPERTIES = """
    spark.authenticate.secret
    spark.ssl.keyPassword
    spark.ssl.trustStorePassword
    spark.hadoop.javax.jdo.option.ConnectionPassword
    spark.hadoop.fs.s3a.access.key
    spark.hadoop.fs.s3a.secret.key
    spark.hadoop.fs.s3a.session.token
    spark.hadoop.fs.s3a.bucket.files.secret.key
    spark.hadoop.fs.s3a.encryption.key
    spark.hadoop.fs.s3n.awsSecretAccessKey
    spark.hadoop.fs.oss.accessKeyId
    spark.hadoop.fs.oss.accessKeySecret
    spark.hadoop.fs.gs.auth.service.account.private.key
    spark.hadoop.fs.azure.account.key.lake.dfs.core.windows.net
    spark.hadoop.fs.azure.account.oauth2.client.secret.lake.dfs.core.windows.net
    spark.hadoop.fs.azure.sas.raw.lake.blob.core.windows.net
    spark.hadoop.fs.azure.sas.files.lake.blob.core.windows.net
    spark.hadoop.fs.azure.sas.fixed.token.lake.dfs.core.windows.net
    spark.sql.catalog.ice.credential
    spark.sql.catalog.ice.token
    spark.sql.catalog.max.token
    spark.sql.catalog.ice.header.Authorization
    spark.sql.catalog.ice.header.X-Tenant-Signature
    spark.sql.catalog.ice.s3.secret-access-key
    spark.sql.catalog.ice.s3.access-key-id
    spark.sql.catalog.ice.s3.sse.key
    spark.sql.catalog.ice.adls.sas-token.lake
    spark.sql.catalog.ice.adls.connection-string.lake
    spark.sql.catalog.ice.jdbc.password
    spark.kafka.sasl.jaas.config
    spark.kafka.ssl.keystore.key
    spark.kafka.basic.auth.user.info
    spark.openlineage.transport.auth.apiKey
    spark.openlineage.transport.headers.Authorization
    spark.openlineage.transport.headers.X
    spark.snowflake.pem_private_key
    spark.cosmos.accountKey
    spark.redis.auth
    spark.es.net.http.auth.pass
""".split()  # noqa: SIM905

PLAIN_PROPERTIES = """
    spark.app.name
    spark.authenticate.secret.file
    spark.authenticate.secretBitLength
    spark.security.credentials.hive.enabled
    spark.security.credentials.renewalRatio
    spark.kerberos.renewal.credentials
    spark.redaction.string.regex
    spark.hadoop.hadoop.security.credential.provider.path
    spark.hadoop.hadoop.security.authorization
    spark.hadoop.fs.s3a.aws.credentials.provider
    spark.hadoop.fs.s3a.delegation.token.binding
    spark.hadoop.fs.gs.auth.service.account.json.keyfile
    spark.hadoop.fs.gs.auth.service.account.private.key.id
    spark.hadoop.fs.azure.account.auth.type.lake.dfs.core.windows.net
    spark.hadoop.fs.azure.account.keyprovider.lake.dfs.core.windows.net
    spark.hadoop.fs.azure.sas.token.provider.type.lake.dfs.core.windows.net
    spark.hadoop.hoodie.datasource.write.recordkey.field
    spark.sql.catalog.ice.token-refresh-enabled
    spark.sql.catalog.ice.token-expires-in-ms
    spark.sql.catalog.ice.header.X-Iceberg-Access-Delegation
    spark.sql.catalog.secrets.warehouse
    spark.kafka.key.serializer
    spark.kafka.sasl.oauthbearer.token.endpoint.url
    spark.kafka.basic.auth.credentials.source
    spark.kafka.clusters.main.sasl.token.mechanism
    spark.openlineage.transport.headers.Content-Type
    spark.kubernetes.container.image.pullSecrets
    spark.kubernetes.executor.secrets.db-password
    spark.kubernetes.authenticate.driver.mounted.oauthTokenFile
    spark.kubernetes.kerberos.tokenSecret.itemKey
""".split()  # noqa: SIM905

SECRET_VARIABLES = """
    dbPassWord FB_PAGE_TOKEN PROD_ENV_SECRET
    DB_CREDENTIAL DB_PASSWORD DB_PASSWORD_PROD DB_PASS PASSWORD2 PGPASSWORD MYSQL_PWD SSH_PASSPHRASE SECRET SECRETKEY
    AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AZURE_CLIENT_SECRET AZURE_STORAGE_KEY
    AZURE_STORAGE_CONNECTION_STRING GOOGLE_CREDENTIALS GCP_SERVICE_ACCOUNT_JSON HF_TOKEN GITHUB_TOKEN_RO GITHUB_PAT
    DB_PASSWORD_SOURCE SECOND_PASSWORD NEXT_SECRET
    API_TOKENS OPENAI_API_KEY APIKEY VAULT_SECRET_ID SLACK_WEBHOOK_URL SENTRY_DSN AUTH_HEADER NEW_RELIC_LICENSE_KEY
""".split()  # noqa: SIM905

PLAIN_VARIABLES = """
    PARTITION_KEY PRIMARY_KEY S3_KEY KEYSPACE MONKEY BYPASS FIRST_PASS TOKENIZER TOKENIZERS_PARALLELISM MAX_TOKENS
    EOS_TOKEN NEXT_PAGE_TOKEN SECRET_NAME SECRET_ARN SECRETARY DB_PASSWORD_FILE PASSWORDLESS AWS_WEB_IDENTITY_TOKEN_FILE
    GOOGLE_APPLICATION_CREDENTIALS AWS_SHARED_CREDENTIALS_FILE KMS_KEY_ID TOKEN_URL AUTHOR KANSAS
""".split()  # noqa: SIM905

SECRET_FLAGS = """
    --password -password --db-password --dbPassword --token --api-key --api_key --client-secret --access-token
    --credentials --private-key --sas-token
""".split()  # noqa: SIM905

PLAIN_FLAGS = """
    --partition_key --primary-key --key --sort-key --tokenizer --max-tokens --num_tokens --token-count --pad-token
    --secret-name --secret-id --secret-scope --token-file --tokenfile --password-env --api-key-path --use-token
    --no-password --token-column --public-key
""".split()  # noqa: SIM905

TEXTS_WITH_A_SECRET = [
    "<user>etl</user><password>hunter2</password>",
    "postgresql://etl:hunter2@db/sales",
    "redis://:hunter2@cache:6379",
    "jdbc:postgresql://db/sales?user=etl&password=hunter2&ssl=true",
    "jdbc:sqlserver://db:1433;user=etl@corp;password=hunter2;encrypt=true",
    "jdbc:oracle:thin:etl/hunter2@db:1521/sales",
    "Driver={ODBC Driver 18};UID=etl;PWD={hunter2}",
    "https://lake.blob.core.windows.net/raw?sv=2024&sig=hunter2",
    "https://bucket.s3.amazonaws.com/a.jar?X-Amz-Expires=60&X-Amz-Signature=hunter2",
    "Endpoint=sb://hub/;SharedAccessKeyName=reader;SharedAccessKey=hunter2",
    'PlainLoginModule required username="etl" password="hunter2";',
    "-Xss4m -Djdbc.password=hunter2 -Dx=y",
    "-Dpwd=hunter2",
    "run.sh --day 2026-01-01 --password hunter2 --verbose",
    '{"user": "etl", "password": "hunter2"}',
    '{"credentials":{"user":"etl-user","apiKey":"hunter2"}}',
    '--config={"db": {"password": "hunter2"}}',
    r'{"options": "{\"password\": \"hunter2\"}"}',
    "{'user': 'etl', 'password': 'hunter2'}",
    "user: etl\npassword: hunter2\n",
    "Authorization: Bearer hunter2",
]

PLAIN_TEXTS = [
    "duplicate row: primary_key=42",
    "partition_key=2026-01-01, max_tokens=100000, tokenizer=bert-base-uncased",
    "abfss://raw@lake.dfs.core.windows.net/2026",
    "jdbc:sqlserver://db:1433;user=etl@corp",
    "registry:5000/token:1.2.3@sha256:0123456789abcdef",
    "arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod-db",
    '{"primary_key": "customer_id", "max_tokens": 100000}',
    'MountVolume.SetUp failed for volume "db": secret "warehouse" not found',
    "failed to fetch token: connection refused",
    "InvalidTokenException: expired yesterday",
    "error: argument --password: expected one argument",
    "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider: nothing configured",
]

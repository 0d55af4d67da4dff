// Imported before any cloud SDK, which would otherwise probe its metadata service.
process.env.METADATA_SERVER_DETECTION = 'none';
process.env.AWS_EC2_METADATA_DISABLED = 'true';

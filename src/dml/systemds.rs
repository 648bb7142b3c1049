//! The names of SystemDS 3.4's functions, so that one which fedmat lacks is not taken for a typing
//! mistake.

use super::error::{Error, ErrorKind};

/// Written in Java.
const NATIVE: &str = "\
    applySchema autoDiff avg_pool avg_pool_backward batch_norm2d batch_norm2d_backward bias_add bias_multiply \
    bitwAnd bitwOr bitwShiftL bitwShiftR bitwXor colCountDistinct colCountDistinctApprox compress conv2d \
    conv2d_backward_data conv2d_backward_filter countDistinctApprox decompress det detectSchema dropInvalidLength \
    dropInvalidType einsum fft fft_linearized freplicate getCategoricalMask ifft ifft_linearized interQuantile \
    lineage local lstm lstm_backward lu map max_pool max_pool_backward paramserv quantize_compress range rcm \
    rowClassMeet rowCountDistinct rowCountDistinctApprox sqrtMatrixJava stft tensor tokenize transformcolmap \
    transformmeta typeof valueSwap";

/// Written in DML, so `--builtins` can supply them.
const SCRIPTED: &str = "\
    abstain adasyn als alsCG alsDS alsPredict alsTopkPredict ampute apply_pipeline arima auc autoencoder_2layer \
    bandit bivar components confusionMatrix cooccurrenceMatrix cor correctTypos correctTyposApply cox cspline \
    csplineCG csplineDS cvlm dbscan dbscanApply decisionTree decisionTreePredict dedup deepWalk denialConstraints \
    differenceStatistics discoverFD dist dmv ema executePipeline f1Score fdr FDR ffPredict ffTrain fit_pipeline \
    fixInvalidLengths fixInvalidLengthsApply flattenQuantile frameSort frequencyEncode frequencyEncodeApply garch \
    gaussianClassifier getAccuracy glm glmPredict glove gmm gmmPredict gnmf gridSearch hospitalResidencyMatch \
    hyperband img_brightness img_brightness_linearized img_crop img_crop_linearized img_cutout img_cutout_linearized \
    img_invert img_invert_linearized img_mirror img_mirror_linearized img_posterize img_posterize_linearized \
    img_rotate img_rotate_linearized img_sample_pairing img_sample_pairing_linearized img_shear img_shear_linearized \
    img_transform img_transform_linearized img_translate img_translate_linearized impurityMeasures imputeByFD \
    imputeByFDApply imputeByKNN imputeByMean imputeByMeanApply imputeByMedian imputeByMedianApply imputeByMode \
    imputeByModeApply incSliceLine independentSubnetTrain intersect km kmeans kmeansPredict knn knnbf knnGraph l2svm \
    l2svmPredict lasso lenetPredict lenetTrain lm lmCG lmDS lmPredict lmPredictStats logSumExp mae mape \
    matrixProfile mcc mdedup mice miceApply mse msmape msvm msvmPredict multiLogReg multiLogRegPredict na_locf \
    naiveBayes naiveBayesPredict normalize normalizeApply nrmse outlier outlierByArima outlierByIQR \
    outlierByIQRApply outlierBySd outlierBySdApply pageRank pca pcaInverse pcaTransform pnmf ppca psnr \
    quantizeByCluster raGroupby raJoin randomForest randomForestPredict raSelection rmse scale scaleApply \
    scaleMinMax scaleRobust scaleRobustApply selectByVarThresh ses setdiff shapExplainer sherlock sherlockPredict \
    shortestPath sigmoid skewness slicefinder sliceLine sliceLineDebug sliceLineExtract smape smote softmax split \
    splitBalanced sqrtMatrix stableMarriage statsNA steplm stratstats symmetricDifference tomeklink toOneHot \
    topk_cleaning tSNE underSampling union univar vectorToCsv wer winsorize winsorizeApply WoE WoEApply xdummy1 \
    xdummy2 xgboost xgboostPredict xgboostPredictClassification xgboostPredictRegression";

/// The error for a call of `name`, which fedmat does not have, if SystemDS does.
pub fn lacking(name: &str) -> Option<Error> {
    let among = |names: &str| names.split(' ').any(|known| known == name);
    let error = Error::from(ErrorKind::Unsupported(name.to_owned()));
    if among(SCRIPTED) {
        return Some(error.help(format!(
            "pass `--builtins DIR`, where DIR holds SystemDS's {name}.dml"
        )));
    }
    among(NATIVE).then_some(error)
}
